from lineage.query.parents import Family, Link, files_of

__all__ = ["Family", "Link", "files_of"]
