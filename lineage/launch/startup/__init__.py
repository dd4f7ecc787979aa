"""The folder that `lineage run` puts on PYTHONPATH. Its modules need nothing but the standard library."""
