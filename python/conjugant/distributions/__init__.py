"""The families, one to a file. The package exports their classes."""
