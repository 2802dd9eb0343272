"""A tiny process that ends the ranks if their launcher is killed. It imports nothing of Sampan's.

Its input lists their process groups. A launcher that ends in good order kills it before that input closes.
"""

import contextlib
import os
import signal
import sys
import time


def _signal(groups: list[int], number: int) -> list[int]:
    """Returns the groups that still exist."""
    living = []
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, number)
            living.append(group)
    return living


def main(grace: float) -> None:
    groups = list(map(int, sys.stdin))
    with contextlib.suppress(OSError):
        os.write(2, b"launch: the launcher was killed, so its ranks are being ended.\n")
    for seconds, number in ((grace, signal.SIGTERM), (1.5, signal.SIGKILL)):
        deadline = time.monotonic() + seconds
        while (groups := _signal(groups, 0)) and time.monotonic() < deadline:
            time.sleep(0.05)
        _signal(groups, number)


if __name__ == "__main__":
    main(float(sys.argv[1]))
