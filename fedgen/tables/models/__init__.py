"""Private. The parts that several models of tables share."""
