"""Private. Flower grids that simulate the clients."""
