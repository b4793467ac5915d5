"""Private. Self-contained HTML reports."""
