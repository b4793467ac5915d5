"""Private. What a site may be asked about its images. One query a module, exported as `QUERY`."""
