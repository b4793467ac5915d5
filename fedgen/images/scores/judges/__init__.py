"""Private. Classifiers that are trained on real images once, and then judge generated ones."""
