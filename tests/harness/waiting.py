"""Tests wait for conditions, never for a length of time."""

import http.client
import time

TIMEOUT = 60  # Seconds. Generous, as only a failing test waits so long.


def wait_for(condition, what="a condition", seconds=TIMEOUT, interval=0.02):
    """Returns the first true result. A failed connection or an ApiError counts as false."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if last := condition():
                return last
        except (OSError, http.client.HTTPException) as error:
            last = error
        time.sleep(interval)
    raise AssertionError(f"waited {seconds} s for {what}; last saw {last!r}")


def holds_within(condition, seconds, interval=0.05):
    """For a measurement, which goes on if the condition never holds."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(interval)
    return True
