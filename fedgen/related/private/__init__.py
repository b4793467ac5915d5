"""People under `privacy=dp`. One person, with all their rows in all tables, is the unit."""
