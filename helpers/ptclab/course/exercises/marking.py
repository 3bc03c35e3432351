"""Compare an attempt with the solution, show the evidence, and name a mistake only if sure."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from textwrap import indent

from .exercise import Exercise, Facts, Returned, Words, labelled, shortened, show
from .trial import Raised, Trial, try_answer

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


def mark(number: str, exercise: Exercise, attempt: object) -> Verdict:
    if problem := _wrong_kind(exercise, attempt):
        return Verdict(number, False, f"not yet. {problem}")
    if _is_the_stub(exercise, attempt):
        return Verdict(number, False, "not attempted yet.")

    @cache
    def trial(position: int) -> Trial:
        return try_answer(exercise, attempt, exercise.cases[position])

    for position, case in enumerate(exercise.cases):
        expected, yours = _known(exercise, None, position), trial(position)
        if yours.stopped or yours.facts != expected:
            parts = [_evidence(exercise.describe(**case), expected, yours)]
            if not yours.stopped:
                parts += [*_notes(expected, yours.facts), _hint(exercise, trial, position)]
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
    return try_answer(exercise, answer, exercise.cases[position], trusted=True).facts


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


def _notes(expected: Facts, yours: Facts) -> list[str]:
    if _raised(yours, NotImplementedError):
        return [UNFINISHED]
    if _raised(yours, NameError):
        return [MISSING_NAME]
    for name, fact in yours.items():
        right = expected.get(name)
        if isinstance(fact, Raised) and fact.kind is AssertionError and isinstance(right, Raised):
            return [f"The task asks for {right.kind.__name__}, and you raise AssertionError."]
    if any(isinstance(fact, Returned) for fact in yours.values()):
        return [EXCEPTION_RETURNED]
    if any(fact is None and expected.get(name, "") is not None for name, fact in yours.items()):
        return [NOTHING_RETURNED]
    return []


def _raised(facts: Facts, kind: type[Exception]) -> bool:
    return any(isinstance(fact, Raised) and fact.kind is kind for fact in facts.values())
