"""Keep a run within reach when it stops."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .trace import Run, RunError, RunInterrupted

_this_thread = threading.local()


@contextmanager
def noting_why_it_stops(run: Run) -> Iterator[None]:
    run.stopped, run.stopped_quote = None, ""
    try:
        yield
    except RunError as error:
        run.stopped, run.stopped_quote = str(error), error.quote
        raise
    except KeyboardInterrupt:
        run.stopped = "Interrupted."
        _this_thread.interrupted = run
        raise RunInterrupted(run) from None


def last_interrupted() -> Run:
    """Return the run that was interrupted most recently, to look at or to `resume`."""
    run: Run | None = getattr(_this_thread, "interrupted", None)
    if run is None:
        raise LookupError("No run has been interrupted since Python or the kernel started.")
    return run
