"""A run's life, and the only writer of its files. Everything records through `run_context.Recording`."""
