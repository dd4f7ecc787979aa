"""Folders and buckets: URLs, back ends, copies, and local mirrors of buckets."""
