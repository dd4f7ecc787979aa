"""The patches on MindSpore that record a script that nobody edited."""
