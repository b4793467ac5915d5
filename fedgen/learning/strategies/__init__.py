"""Private. One strategy a module, named as in the settings and exported as `STRATEGY`."""
