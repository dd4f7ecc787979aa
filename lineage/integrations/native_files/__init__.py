"""Libraries that open files in native code, where Python's audit hook does not see them.

Each integration tells the log of file access of a library's files. SQLite needs none: it has an audit event.
"""
