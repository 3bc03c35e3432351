"""A progress bar that leaves nothing behind in a notebook's saved output."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(total: int, label: str = "Comparing") -> Iterator[Callable[..., object]]:
    """Yield a function that moves the bar on, by one unless it is given a number."""
    from IPython.core.getipython import get_ipython
    from IPython.display import display
    from ipywidgets import IntProgress
    from tqdm import tqdm

    if not hasattr(get_ipython(), "kernel"):
        with tqdm(total=total, desc=label, leave=False, disable=None) as line:
            yield line.update
        return
    bar, done = IntProgress(max=100, description=label), 0

    def advance(steps: int = 1) -> None:
        nonlocal done
        done += steps
        bar.value = 100 * done // max(total, 1)  # the browser is told only when this changes

    display(bar, exclude=["text/plain"])
    try:
        yield advance
    finally:
        bar.close()
