"""Private. One generator a module, named after its kind and exported as `MODEL`."""
