"""Whether stored facts still say how the cloud is now."""

import datetime

# How far the clocks of two machines may differ.
_CLOCK_SKEW = datetime.timedelta(minutes=5)
_HOUR = datetime.timedelta(hours=1)


def why_too_old(age: datetime.timedelta, max_hours: float) -> str | None:
    """Return a sentence for the operator, or None if the facts will do.

    With ``max_hours`` of 0, any age will.
    """
    if not max_hours:
        return None
    if age < -_CLOCK_SKEW:
        return (
            'The age of the facts is not known, so the answer is not '
            'certain; correct the clock that is wrong, or give --max-age 0'
        )
    if age / _HOUR > max_hours:
        return (
            f'The facts are older than --max-age {max_hours:g} (hours), so '
            'the answer is not certain; save them again, or give '
            '--max-age 0'
        )
    return None
