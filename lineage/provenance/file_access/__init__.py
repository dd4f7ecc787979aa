"""The one log of file access, from which a run's snapshot, inputs and outputs come.

`hook` notices what a process opens, and appends it to a `channel` that all processes of a command share.
`log` reads that back, and `attribution` says which of it belongs to a run.

Every Python process under `lineage run` loads `hook`, `channel`, `exclusions`, `folding` and `programs` as it
starts, under another package name. So those import each other relatively, and nothing that Python has not
loaded already: a script's own `logging.py`, or its copy of `lineage/`, must still be found.
"""
