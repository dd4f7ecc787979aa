"""What stands behind `Recorder`: a run in the making, its files, and its life. It knows no framework."""
