"""Where a run came from: code, environment, and digests of data and weights."""
