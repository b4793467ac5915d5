"""Private. One classifier a module, named after its kind and exported as `MODEL`."""
