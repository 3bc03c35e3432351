"""Compare an attempt with the solution, show the evidence, and name a mistake only if sure."""

import builtins
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from textwrap import indent

from .exercise import EXERCISES, Exercise, Facts, Words, labelled, shortened, show
from .trial import Raised, Returned, Trial

NOTHING_RETURNED = (
    "Your function returned nothing (None) in this case. That is what Python gives when a function "
    "ends without returning a value."
)
UNFINISHED = "In this case your code still reaches the stub's `raise NotImplementedError`."
EXCEPTION_RETURNED = "You return an exception. To raise one, write `raise` in place of `return`."
MISSING_NAME = (
    "A name is missing. If an earlier cell defines or imports it, that cell has not run since the "
    "kernel started: choose Run > Run All Above Selected Cell. Otherwise, check its spelling, or "
    "import it."
)


@dataclass(frozen=True, repr=False)
class Verdict:
    number: str
    passed: bool
    words: str

    def __repr__(self) -> str:
        return f"Exercise {self.number}: {self.words}"


def find_exercise(number: str) -> Exercise:
    lesson = re.fullmatch(r"(\d+)\.\d+", str(number))
    if lesson and find_spec(module := f"{__package__}.lesson_{lesson[1]:0>2}"):
        import_module(module)  # which registers the lesson's exercises
    if not lesson or number not in EXERCISES:
        raise ValueError(f"There is no exercise {number!r}. Write its number as text, like '3.1'.")
    return EXERCISES[number]


def mark(exercise: Exercise, attempt: object) -> Verdict:
    number = exercise.number
    if problem := _wrong_kind(exercise, attempt):
        return Verdict(number, False, f"not yet. {problem}")
    if _is_the_stub(exercise, attempt):
        return Verdict(number, False, "not attempted yet.")

    @cache
    def trial(position: int) -> Trial:
        return Trial(exercise, attempt, exercise.cases[position])

    for position, case in enumerate(exercise.cases):
        expected, yours = _known(exercise, None, position), trial(position)
        if yours.stopped or yours.facts != expected:
            parts = [_evidence(case.description, expected, yours)]
            if not yours.stopped:
                parts += [_note(expected, yours.facts), _hint(exercise, trial, position)]
            return Verdict(number, False, "not yet. " + "\n\n".join(filter(None, parts)))
    return Verdict(number, True, "correct.")


def _wrong_kind(exercise: Exercise, attempt: object) -> str:
    given = f"You gave `grade` an object of type {type(attempt).__name__}."
    if isinstance(exercise.solution, str):
        return "" if isinstance(attempt, str) else f"{given} Give it the program's text."
    return "" if callable(attempt) else f"{given} Give it your function, without calling it."


def _is_the_stub(exercise: Exercise, attempt: object) -> bool:
    """Judge by the code, since half an answer can end as the stub does, even in every case."""
    if isinstance(attempt, str):
        return not re.sub(r"//.*|/\*[\s\S]*?\*/", "", attempt).strip()
    if not inspect.isfunction(attempt):
        return False
    code = attempt.__code__
    body = {line for _, _, line in code.co_lines()} - {None, code.co_firstlineno}
    # Code below the `raise` is compiled to no lines, but leaves its names after the exception's.
    return code.co_names[-1:] == ("NotImplementedError",) and len(body) <= exercise.stub_lines


@cache
def _known(exercise: Exercise, mistake: int | None, position: int) -> Facts:
    """What one of the known mistakes does in a case, or with None, what the solution does."""
    answer = exercise.solution if mistake is None else exercise.wrong_answers[mistake].answer
    return Trial(exercise, answer, exercise.cases[position], trusted=True).facts


def _hint(exercise: Exercise, trial: Callable[[int], Trial], failed: int) -> str:
    # The failing case goes first, since it rules out most of the mistakes at once.
    positions = [failed, *range(len(exercise.cases))]
    for number, mistake in enumerate(exercise.wrong_answers):
        if all(
            not trial(position).stopped
            and trial(position).facts == _known(exercise, number, position)
            for position in positions
        ):
            return mistake.hint
    return ""


def _evidence(case: str, expected: Facts, yours: Trial) -> str:
    lines = ["The smallest case that fails:", indent(case, "    ")] if case else ["What differs:"]
    if yours.stopped:
        lines.append(f"Your code was stopped: {yours.stopped}.")
    else:
        for name, fact in yours.facts.items():
            if name not in expected or fact != expected[name]:
                lines += [f"{name[0].upper()}{name[1:]}:", *_side_by_side(expected, name, fact)]
    if yours.printed.strip():
        lines += ["Your code printed:", indent(shortened(yours.printed, 8), "    ")]
    return "\n".join(lines)


def _side_by_side(expected: Facts, name: str, fact: object) -> list[str]:
    right = expected.get(name, Words("no error"))
    if isinstance(right, Raised):  # the solution's own message is not asked for
        right = Words(f"raises {right.kind.__name__}")
    line = fact.line if isinstance(fact, Raised | Words) else ""
    rows = {"expected": show(right), "yours": show(fact), "at": shortened(line)}
    return [labelled(f"    {label:10}", text) for label, text in rows.items() if text]


def _note(expected: Facts, yours: Facts) -> str:
    """Explain a slip that can be made in any exercise."""
    for name, fact in yours.items():
        match fact, expected.get(name, ""):
            case Raised(kind=builtins.NotImplementedError), _:
                return UNFINISHED
            case Raised(kind=builtins.NameError), _:
                return MISSING_NAME
            case Raised(kind=builtins.AssertionError), Raised(kind=asked_for):
                return f"The task asks for {asked_for.__name__}, and you raise AssertionError."
            case Returned(), _:
                return EXCEPTION_RETURNED
            case None, right if right is not None:
                return NOTHING_RETURNED
    return ""
