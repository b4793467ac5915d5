"""What a site can be asked about its related tables as a whole."""
