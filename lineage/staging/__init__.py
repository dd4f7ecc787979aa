"""Data in from a bucket, and results out."""
