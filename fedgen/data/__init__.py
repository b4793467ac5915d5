"""Private. Sources of rows, and how they are dealt to clients."""
