"""A run's life, in no framework's terms. Every front end records through `door.Recording`."""
