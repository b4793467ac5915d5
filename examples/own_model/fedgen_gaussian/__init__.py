"""An example of a fedgen model in a package of its own."""
