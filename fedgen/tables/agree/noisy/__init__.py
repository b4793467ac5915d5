"""Private. Estimates each column from noisy histograms, under `privacy=dp`."""
