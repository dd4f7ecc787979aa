"""Which settings matter for a metric. Only `effects`, `shapes` and `judging` import numpy."""
