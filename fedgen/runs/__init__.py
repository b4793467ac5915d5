"""Private. What a run stores."""
