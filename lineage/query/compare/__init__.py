"""How do runs compare? Selecting and grouping them, `diff`, and which hyperparameters matter."""
