"""Private. What all sources of rows have in common, and how rows are dealt to clients."""
