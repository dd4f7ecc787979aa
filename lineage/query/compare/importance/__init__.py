"""Which hyperparameters matter for a metric. Only `effects` and `shapes` import numpy."""
