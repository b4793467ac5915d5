"""Private. People with several rows, in one table or in a tree of them. It builds on `tables`."""
