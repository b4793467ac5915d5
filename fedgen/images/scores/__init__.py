"""Private. Scores of synthetic images, and their part of the report."""
