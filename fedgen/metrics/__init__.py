"""Private. Functions from data to numbers."""
