"""The JSON forms of a fact that has no value."""

from typing import Any, Callable, Dict

Json = Dict[str, Any]


class Unreadable(Exception):
    """A read failed. The message is a clause that is safe to disclose."""


def failure(reason: str) -> Json:
    return {'type': 'failure', 'reason': reason}


def not_collected(reason: str) -> Json:
    return {'type': 'not-collected', 'reason': reason}


def attempt(read: Callable[..., Any], *args: Any) -> Any:
    """Return what a function reads, or a failure that says why it did not."""
    try:
        return read(*args)
    except Unreadable as error:
        return failure(str(error))
    except Exception as error:
        # Its message could quote a line of nova.conf, so only its type
        # leaves the host.
        return failure(
            f'the probe raised {type(error).__name__} in {read.__name__}; '
            'please report this'
        )
