"""What came from what? Parents, `trace`, `impact` and `verify`."""
