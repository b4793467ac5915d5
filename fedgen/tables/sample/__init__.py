"""Private. Drawing rows from a trained generator, and writing them to files."""
