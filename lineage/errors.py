"""The one exception that callers catch, and telling the user's own from ours."""

from __future__ import annotations


class LineageError(Exception):
    """Something that the user can put right. The message names the thing, the cause and the cure."""


class MissingExtraError(LineageError, ImportError):
    """An optional dependency is not installed."""

    @classmethod
    def of(cls, package: str, extra: str) -> MissingExtraError:
        return cls(
            f"{package} is not installed: add the '{extra}' extra, with pip install \".[{extra}]\" "
            f'in a checkout of mindlineage, or pip install "mindlineage[{extra}] @ git+<its URL>"'
        )


def mark_as_users(error: BaseException) -> None:
    """For an error that only surfaces inside recording, and so must pass its guards."""
    error.__dict__["_is_the_users"] = True


def is_users(error: BaseException) -> bool:
    return "_is_the_users" in error.__dict__
