"""`lineage run` and `autolog()`: starting a command, its console, and how it ended. It knows no framework."""
