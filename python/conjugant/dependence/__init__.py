"""How the rows of the data depend on each other: one protocol, and a file for each kind."""
