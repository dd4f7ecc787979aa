"""Which runs are there? Scanning, the index, columns, conditions and groups."""
