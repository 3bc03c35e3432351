"""Decide, for one task, whether a program beats the best of the direct modes."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import isnan, sqrt
from statistics import variance
from typing import TYPE_CHECKING, Literal

from ..estimates import break_even_tokens
from .rows import Ended
from .summary import Span, Summary, change, percent, summarise

if TYPE_CHECKING:
    import pandas as pd

Choice = Literal["program", "direct", "measure", "none"]

MARGIN = 0.10
"""A saving below this share is too small to trust, or to justify a more complex mode."""

_NO_RUNS = {
    Ended.NO_PLAN: "the scripted model has no plan for this question",
    Ended.PLAN_FAILED: "its plan is faulty, as the scorecard explains",
    Ended.WOULD_WRITE: "it reaches a tool that writes and has no example=",
    Ended.PROMPT_CUT: "the endpoint cut a prompt short, and needs a longer context",
    Ended.NOT_PLAIN: "the endpoint made parallel calls in plain mode",
    Ended.NO_PROGRAM: "the model wrote no program",
    Ended.CHECK_FAILED: "the task's check raised an error",
}


@dataclass(frozen=True, eq=False)
class Verdict:
    task: str
    choice: Choice
    advice: str
    modes: dict[str, Summary]
    reasons: list[str] = field(default_factory=list)
    rival: Summary | None = None
    """The cheapest direct mode that never went wrong."""
    sure: bool = True
    """False where the ends of an estimate's range disagree."""

    @property
    def program(self) -> Summary:
        return self.modes["programmatic"]

    def preferring(self, mode: str) -> Summary:
        """Return that mode if it worked, and otherwise the rival."""
        wanted = self.modes.get(mode)
        return wanted if wanted and not wanted.problem else self.rival or self.program

    @property
    def parallel_saves(self) -> bool:
        if self.rival is None:
            return False
        plain, parallel = (self.preferring(mode).span("cost") for mode in ("plain", "parallel"))
        return bool(parallel.value < plain.value)


def verdicts(frame: pd.DataFrame) -> list[Verdict]:
    by_task: dict[str, dict[str, Summary]] = {}
    for summary in summarise(frame):
        by_task.setdefault(summary.task, {})[summary.mode] = summary
    return [_verdict(task, modes) for task, modes in by_task.items()]


def _verdict(task: str, modes: dict[str, Summary]) -> Verdict:
    notes = [_ruled_out(each) for each in modes.values() if each.problem and not each.runs.empty]
    if reason := _why_no_verdict(modes):
        return Verdict(task, "none", f"no verdict, because {reason}", modes)
    notes += [note for each in modes.values() for note in each.left_out_notes()]
    if not all(each.graded for each in modes.values()):
        notes.append("The task has no check, so its answers were not graded.")
    program = modes["programmatic"]
    direct = [each for each in modes.values() if each is not program and not each.problem]
    if not direct and program.problem:
        advice = "no verdict, because no mode was right every time"
        return Verdict(task, "none", advice, modes, notes)
    if not direct:
        return Verdict(task, "program", "use a program, the only mode that worked", modes, notes)

    # On a tie parallel calling wins, since it is the service's default.
    rival = min(direct, key=lambda each: (each.span("cost").value, each.mode != "parallel"))
    if program.problem:
        return Verdict(task, "direct", f"use {rival.mode} calling", modes, notes, rival)
    if not (rival.span("cost").low > 0 and rival.span("seconds").low > 0):
        advice = "no verdict, because a run's cost or time is zero"
        return Verdict(task, "none", advice, modes, notes)
    return _weigh(modes, rival, notes)


def _why_no_verdict(modes: dict[str, Summary]) -> str | None:
    # Where parallel calling was tried it must have a result: plain calling is too easy to beat.
    for mode in ("programmatic", "parallel" if "parallel" in modes else "plain"):
        if mode not in modes:
            return "a program and a direct mode must both be run"
        if modes[mode].runs.empty:
            ended = Ended(modes[mode].problem)
            return _NO_RUNS.get(ended, f"no {mode} run reached its end ({ended})")
    if any(not (each.runs.empty or each.problem or each.has_usage) for each in modes.values()):
        return "the endpoint reported no usage"
    sources = {source for each in modes.values() for source in each.runs["figures"]}
    if len(sources - {"none"}) > 1:
        return "its rows mix figures from different sources"
    for column, what in {"model": "models", "rates": "prices"}.items():
        if len({str(value) for each in modes.values() for value in each.runs[column]}) > 1:
            return f"its rows mix different {what}"
    return None


def _ruled_out(summary: Summary) -> str:
    name, runs = f"{summary.mode.capitalize()} calling", summary.runs
    if summary.problem != Ended.TOO_LARGE:
        count = "" if summary.estimated else f": {(~runs['wrong']).sum()} of {len(runs)} right"
        return f"{name} is ruled out ({summary.problem}){count}."
    if summary.estimated:
        window = runs["context_window"].iloc[0]
        return f"{name} does not fit a context window of {window:,} tokens."
    return f"{name} does not fit the model's context window."


def _weigh(modes: dict[str, Summary], rival: Summary, notes: list[str]) -> Verdict:
    program = modes["programmatic"]
    cost = program.span("cost").change_from(rival.span("cost"))
    time = program.span("seconds").change_from(rival.span("seconds"))
    estimated = program.estimated
    if estimated:
        best, worst, may_be_slower = cost.low, cost.high, time.high > MARGIN
    else:
        # Noise matters once it exceeds the margin, which is there to absorb some.
        doubt = max(2 * _standard_error(program, rival) - MARGIN, 0)
        best, worst, may_be_slower = cost.value - doubt, cost.value + doubt, time.value > MARGIN
        if min(len(program.runs), len(rival.runs)) == 1:
            notes = ["One run shows no spread. Compare again with more repeats.", *notes]

    sure = worst <= -MARGIN or best > -MARGIN
    use = "use" if sure else "probably use"
    choice: Choice
    if not (sure or estimated):
        choice, advice = "measure", "measure it again, with more repeats"
    elif cost.value <= -MARGIN:
        proviso = ", if you can accept a longer wait" if may_be_slower else ""
        choice, advice = "program", f"{use} a program{proviso}"
    else:
        proviso = ", unless time matters most" if time.high < -MARGIN else ""
        choice, advice = "direct", f"{use} {rival.mode} calling{proviso}"

    reasons = [f"Against {rival.mode} calls, a program costs {_in_words(cost, '', estimated)}."]
    columns = ["program_tokens", "cost", "cost_per_program_token"]
    length, price, per_token = program.runs[columns].mean()
    if not isnan(even := break_even_tokens(length, rival.span("cost").value - price, per_token)):
        whose = "the plan has" if estimated else "the model wrote"
        breaks_even = f"It breaks even at {even:,.0f} tokens; {whose} {length:,.0f}."
        reasons.append(breaks_even if even else "No program is short enough to break even.")
    # No formula predicted the live runs' times, so an estimate of time is only a range.
    wait = change(time.low, time.high, percent) + " time"
    reasons.append(f"It takes {wait if estimated else _in_words(time, ' time', estimated)}.")
    return Verdict(program.task, choice, advice, modes, reasons + notes, rival, sure)


def _standard_error(program: Summary, rival: Summary) -> float:
    """Of the difference between the mean costs, as a share of the rival's."""
    costs = [side.runs["cost"].tolist() for side in (program, rival)]
    of_the_means = [variance(cost) / len(cost) for cost in costs if len(cost) > 1]
    return sqrt(sum(of_the_means)) / rival.span("cost").value


def _in_words(span: Span, noun: str, estimated: bool) -> str:
    whole_range = change(span.low, span.high, percent)
    middle = change(span.value, span.value, percent)
    if whole_range == middle:
        return middle + noun
    if estimated:
        return f"about {middle}{noun} ({whole_range})"
    return f"{middle}{noun} on average ({whole_range} across the repeats)"
