"""Private. The queries that every kind of data shares. One a module, exported as `QUERY`."""
