"""Examples of a strategy, a data source and a partitioner in a package of their own."""
