"""Read the lessons for the tests that look inside them."""

import re
from itertools import pairwise
from typing import NamedTuple

import nbformat
from support import ROOT

LESSONS = {path.stem[:2]: path for path in sorted((ROOT / "notebooks").glob("*.ipynb"))}


def cells(number):
    return nbformat.read(LESSONS[number], as_version=4).cells


def tagged(cell, tag):
    return tag in cell.metadata.get("tags", [])


class Exercise(NamedTuple):
    setup: str
    stub: str
    solution: str

    def verdict(self, answer=""):
        """Run the exercise's cell as a learner would, with `answer` typed in above its last line."""
        *stub, grading = self.stub.splitlines()
        namespace = {"__name__": "__main__"}
        exec("\n".join([self.setup, *stub, answer]), namespace)
        return eval(grading, namespace)


def exercises():
    found = {}
    for number in LESSONS:
        lesson = cells(number)
        setup = "\n".join(cell.source for cell in lesson if tagged(cell, "setup"))
        for cell, below in pairwise(lesson):
            if tagged(cell, "exercise"):
                solution = re.search(
                    r"Solution</summary>\s*```python\n(.*)\n```", below.source, re.DOTALL
                )
                found[re.search(r'grade\("(.+?)"', cell.source)[1]] = Exercise(
                    setup, cell.source, solution[1]
                )
    return found
