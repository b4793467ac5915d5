"""How well samples keep what relates rows to one another."""
