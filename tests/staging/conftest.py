from tests.support.platforms import bucket, delays, obs, relay  # noqa: F401
