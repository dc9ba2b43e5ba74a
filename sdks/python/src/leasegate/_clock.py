"""The clock that deadlines are read from."""

import sys
import time
from datetime import timedelta

from ._errors import Invalid

Seconds = float | timedelta

# Timers skip suspend, so whoever waits for a deadline looks at the clock at least this often.
LONGEST_NAP = 1.0


def now() -> float:
    """Counts time spent suspended on Linux and macOS, where time.monotonic() does not."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    elif sys.platform == "darwin":
        return time.clock_gettime(time.CLOCK_MONOTONIC)
    else:
        return time.monotonic()


def seconds(name: str, value: Seconds) -> float:
    number = value.total_seconds() if isinstance(value, timedelta) else value
    # Elsewhere wait=True means without end, and here it would be one second.
    if isinstance(number, bool) or not (isinstance(number, int | float) and number >= 0):
        raise Invalid(f"{name} is {value!r}: give a number of seconds or a timedelta, not below zero")
    return number
