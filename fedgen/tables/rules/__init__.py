"""Rules that every row keeps: how they are written, found across sites, and turned into steps."""
