"""Where people and their rows come from."""
