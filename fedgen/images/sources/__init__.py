"""Private. One `data=` choice a module, exported as `SOURCE`."""
