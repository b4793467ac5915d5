"""Private. Scores of synthetic tables, and their part of the report."""
