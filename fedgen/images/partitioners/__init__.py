"""Private. The partitioners that only images have."""
