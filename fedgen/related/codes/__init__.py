"""A table's column of codes, such as its diagnoses. A person's codes are all drawn first."""
