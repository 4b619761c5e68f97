"""How long a deferred message waits, and how many receives that can take.

The wait follows the message's age, so it needs no state. The queue's maxReceiveCount is derived
from the same schedule, so that an outage cannot use up the receives before retry_hours have passed.
"""

from functools import cache

MIN_DELAY_SECONDS = 5
MAX_DELAY_SECONDS = 900
MAX_RECEIVE_COUNT = 1000  # The most that SQS allows.

_SHARE_OF_AGE = 0.1
_MAX_JITTER = 0.25
_SPARE_RECEIVES = 400  # Most of these are for prompt retries.
# Receives reserved for the short waits early in the schedule, and for crashes and throttles.
_RECEIVES_KEPT_BACK = 120


def delay_seconds(age_seconds: float, jitter: float) -> int:
    """About a tenth of the age. `jitter`, from 0 to 1, shortens it by up to a quarter."""
    delay = min(max(age_seconds * _SHARE_OF_AGE, MIN_DELAY_SECONDS), MAX_DELAY_SECONDS)
    return round(delay * (1 - _MAX_JITTER * jitter))


def age_at(receive_count: int) -> float:
    """About how old a message is at that receive, if it has failed at each one before."""
    shortest_waits = round(1 / _SHARE_OF_AGE)
    growth: float = (1 + _SHARE_OF_AGE) ** min(receive_count - shortest_waits, MAX_RECEIVE_COUNT)
    return MIN_DELAY_SECONDS * shortest_waits * growth


def prompt_delay_seconds(
    age_seconds: float, jitter: float, *, receive_count: int, retry_hours: float
) -> int:
    """The wait of a message that was getting somewhere when its invocation ended.

    It is the shortest there is. Each retry uses up a receive, so the normal schedule takes over
    when only enough are left to cover `retry_hours`.
    """
    seconds_left = max(retry_hours * 3600 - age_seconds, 0)
    needed = seconds_left / (MAX_DELAY_SECONDS * (1 - _MAX_JITTER)) + _RECEIVES_KEPT_BACK
    has_spare_receives = max_receive_count(retry_hours) - receive_count > needed
    return delay_seconds(0 if has_spare_receives else age_seconds, jitter)


@cache
def max_receive_count(retry_hours: float) -> int:
    age, receives = 0, 1
    while age < retry_hours * 3600:
        age += delay_seconds(age, jitter=1)
        receives += 1
    return min(receives + _SPARE_RECEIVES, MAX_RECEIVE_COUNT)
