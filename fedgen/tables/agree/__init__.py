"""Private. How the sites agree on the columns without pooling their rows."""
