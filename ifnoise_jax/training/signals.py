"""SIGTERM as a request to save and stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def termination_request(listen: bool) -> Iterator[threading.Event]:
    """An event that SIGTERM sets. Python lets only the main thread listen."""
    requested = threading.Event()
    if not listen or threading.current_thread() is not threading.main_thread():
        yield requested
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: requested.set())
    try:
        yield requested
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
