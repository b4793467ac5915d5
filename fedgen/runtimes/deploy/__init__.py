"""Private. Real sites: their bundles, and the Flower processes at each end."""
