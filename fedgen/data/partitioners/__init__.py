"""Private. One partitioner a module, named as in the settings and exported as `PARTITIONER`."""
