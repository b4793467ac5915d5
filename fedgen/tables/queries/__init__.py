"""Private. What a site may be asked about its tables. One query a module, exported as `QUERY`."""
