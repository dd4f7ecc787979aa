"""The application behind `lineage train`. It uses only the public names of `lineage`, and has none itself.

`job` reads from top to bottom. MindSpore takes seconds to load, so bad input is refused before that: only
`devices`, `training`, `reporting` and each network's `model` module import it at their top.
"""
