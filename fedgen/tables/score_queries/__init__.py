"""The queries by which a site scores a generator. To do so it runs an agreement with itself."""
