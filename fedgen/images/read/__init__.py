"""Private. A user's own images: where they lie, how they are decoded, and the cache of both."""
