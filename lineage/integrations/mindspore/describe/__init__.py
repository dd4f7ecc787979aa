"""MindSpore's networks, optimizers and datasets as plain values. Nothing here patches MindSpore."""
