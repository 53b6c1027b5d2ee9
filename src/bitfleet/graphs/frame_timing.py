"""Times calls one by one. A benchmark runs this file under numpy 1, so it imports nothing from bitfleet."""

import os
import time
from collections.abc import Callable
from typing import Any

# On a busy machine a long frame is interrupted more often than a short one, so the wall clock
# would flatter the fastest engine. Windows counts a thread's own time too coarsely to use.
OWN_TIME = time.perf_counter if os.name == "nt" else time.thread_time


def seconds_per_call(
    call: Callable[[Any], object], arguments: list[Any], clock: Callable[[], float] = OWN_TIME
) -> list[float]:
    """The time that `call` takes on each argument, less what reading the clock takes."""
    reading = min(-clock() + clock() for _ in range(5))
    seconds = []
    for argument in arguments:
        start = clock()
        call(argument)
        seconds.append(clock() - start - reading)
    return seconds
