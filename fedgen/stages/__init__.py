"""Private. The steps of a run, as the server takes them."""
