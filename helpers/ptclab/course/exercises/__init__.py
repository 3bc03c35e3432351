"""`grade(number, attempt)` marks an exercise. Each lesson's exercises are in `lesson_NN.py`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .marking import Verdict

__all__ = ["grade"]


def grade(number: str, attempt: object) -> Verdict:
    """Compare `attempt` with the solution on many cases, and show the smallest that it fails.

    Grading uses only the simulator, so it costs nothing.
    """
    # Imported here, so that a lesson's first cell does not wait for it.
    from .marking import find_exercise, mark

    return mark(find_exercise(number), attempt)
