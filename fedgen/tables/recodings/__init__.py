"""Steps from the user's columns to those that a model learns, and back."""
