"""Private. Estimates each column from exact counts of values that enough rows share."""
