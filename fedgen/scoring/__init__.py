"""Private. The real rows that a run's scores come from, and the scores that it collects."""
