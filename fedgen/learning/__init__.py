"""Private. Model base classes, the one training loop, and the strategies."""
