"""Private. The agreed columns, which turn rows into tensors and back."""
