"""Private. How values are written in cells. It knows nothing of kinds, files or sites."""
