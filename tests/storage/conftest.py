from tests.support.platforms import bucket, delays, obs  # noqa: F401
