"""Private. Record-level differential privacy at a site: clipping, noise and accounting."""
