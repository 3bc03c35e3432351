"""The plans of lessons 10 and 14, read from the lessons, as a file for `ptclab serve --plans`."""

from pathlib import Path

import nbformat
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

from ptclab.course.offline import load_plans
from ptclab.simulator import Plan

LESSON = Path(__file__).parents[1] / "notebooks" / "10_your_own_tools.ipynb"


def read_plans() -> list[Plan]:
    """Run the lesson's cells as far as the one that defines `plans`."""
    shell = InteractiveShell.instance()
    for cell in nbformat.read(LESSON, as_version=4).cells:
        if cell.cell_type == "code" and "plans" not in shell.user_ns:
            with capture_output():
                shell.run_cell(cell.source).raise_error()
    return list(shell.user_ns["plans"])


PLANS = [*read_plans(), *load_plans(LESSON.with_name("test_shop_agent.py"))]
