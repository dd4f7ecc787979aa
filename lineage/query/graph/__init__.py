"""What came from what? One graph of files and runs, and `trace`, `impact`, `verify` and `audit` on it.

`files` says what one run read and wrote. `writers` and `parents` choose its parents, by files and by weights.
`run_graph` does that for all runs of an index, from the cells of `link_keys` that `linked_table` adds to it.
"""
