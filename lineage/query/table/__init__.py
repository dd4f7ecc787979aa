"""What is each run's row? Scanning, fields, the index, columns and conditions."""
