"""Private. The parts that several models of images share."""
