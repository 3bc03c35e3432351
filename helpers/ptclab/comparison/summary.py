"""Gather a comparison's rows by task and mode, and put a figure and its range into words."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, Literal

from ..estimates import best_estimate
from ..loop.text import clip, counted
from .rows import COLUMNS, Ended

if TYPE_CHECKING:
    import pandas as pd

Measure = Literal["cost", "seconds"]
Unit = Callable[[float], str]

_COUNTED = (Ended.ANSWERED, Ended.REFUSED, Ended.FAILED, Ended.TOO_LARGE, Ended.NO_PROGRAM)
_OPTIONAL_COLUMNS = {
    "setup": "",
    "cold_start_cost": 0.0,
    "program_tokens": nan,
    "cost_per_program_token": nan,
}
_SOURCES = {
    "estimated": "Estimated with the simulator's scripted model",
    "measured": "Measured on the deployment",
    "local runtime": "Measured with a local runtime",
}
_CAVEATS = {
    "estimated": "Each range runs from the scripted steps to what real models have done.",
    "local runtime": "A local runtime has neither the service's overhead nor its pauses.",
}


@dataclass(frozen=True)
class Span:
    """A figure with its range. `value` is the best estimate, or the mean of measured repeats."""

    low: float = 0
    value: float = 0
    high: float = 0

    def __add__(self, other: Span) -> Span:
        return Span(self.low + other.low, self.value + other.value, self.high + other.high)

    def __sub__(self, other: Span) -> Span:
        return Span(self.low - other.high, self.value - other.value, self.high - other.low)

    def __mul__(self, factor: float) -> Span:
        return Span(self.low * factor, self.value * factor, self.high * factor)

    def written(self, unit: Unit) -> str:
        """Write "1.20 (0.90 to 1.60)", or the range alone where `value` is one of its ends."""
        spread = between(self.low, self.high, unit)
        at_an_end = unit(self.value) in (unit(self.low), unit(self.high))
        return spread if at_an_end else f"{unit(self.value)} ({spread})"

    def change_from(self, old: Span) -> Span:
        """Return the change as a share of `old`, from the best case to the worst."""
        return Span(self.low / old.high - 1, self.value / old.value - 1, self.high / old.low - 1)


@dataclass(frozen=True, eq=False)
class Summary:
    """One task in one mode."""

    task: str
    mode: str
    runs: pd.DataFrame
    left_out: pd.DataFrame
    """The runs that say nothing about the mode, such as those that the service failed."""

    @property
    def problem(self) -> str:
        """Why this mode cannot be chosen, in a word or two. It is empty if no run went wrong."""
        failures = self.left_out if self.runs.empty else self.runs[self.runs["wrong"]]
        if failures.empty:
            return ""
        ended = str(failures["ended"].iloc[0])
        return "wrong" if ended == Ended.ANSWERED else ended

    @property
    def estimated(self) -> bool:
        return bool((self.runs["figures"] == "estimated").any())

    @property
    def graded(self) -> bool:
        return bool(self.runs["correct"].notna().all())

    @property
    def has_usage(self) -> bool:
        return bool(self.runs["cost"].notna().any())

    @property
    def grade(self) -> str:
        """A scripted answer shows that the plan works, and nothing about a model."""
        if self.runs.empty or (self.problem and (self.estimated or not self.graded)):
            return "plan wrong" if self.problem == "wrong" else self.problem
        if not self.graded:
            return "ungraded"
        return "plan ok" if self.estimated else f"{(~self.runs['wrong']).sum()}/{len(self.runs)}"

    def span(self, measure: Measure) -> Span:
        low, high = self.runs[f"{measure}_low"].min(), self.runs[f"{measure}_high"].max()
        middle = best_estimate(low, high) if self.estimated else self.runs[measure].mean()
        return Span(low, middle, high)

    def in_the_long_run(self, measure: Measure) -> Span:
        """An estimate keeps its range, but a measurement's repeats average out."""
        span = self.span(measure)
        return span if self.estimated else Span(span.value, span.value, span.value)

    def left_out_notes(self) -> list[str]:
        return [
            f"Left out: {counted(int(number), f'{self.mode} run')} ({ended})."
            for ended, number in self.left_out["ended"].value_counts(sort=False).items()
        ]


def tidied(frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `compare`'s frame in which each set-up of a task has a name of its own."""
    if missing := [name for name in COLUMNS if name not in frame and name not in _OPTIONAL_COLUMNS]:
        raise ValueError(f"This is not a frame from compare: it has no {missing[0]!r} column.")
    if frame.empty:
        raise ValueError("The comparison has no rows.")
    # A frame that was joined to another, or read from a file, may have lost its types. read_csv
    # takes a task named "NA" for a missing value.
    rows = frame.reindex(columns=COLUMNS).astype(object).fillna(_OPTIONAL_COLUMNS).infer_objects()
    pairs = list(zip(map(str, rows["task"]), rows["setup"], strict=True))
    setups: dict[str, list[str]] = {}
    for task, setup in dict.fromkeys(pairs):
        setups.setdefault(task, []).append(setup)
    names = [
        f"{task} (set-up {setups[task].index(setup) + 1})" if len(setups[task]) > 1 else task
        for task, setup in pairs
    ]
    return rows.assign(task=names, wrong=rows["correct"].isin([False]))


def summarise(frame: pd.DataFrame) -> list[Summary]:
    summaries = []
    for (task, mode), rows in tidied(frame).groupby(["task", "mode"], sort=False):
        # A right answer without a program shows nothing of programs. A wrong one counts against
        # the mode, unless the model never wrote a program at all.
        no_program = rows["ended"] == Ended.NO_PROGRAM
        silent = ~rows["ended"].isin(_COUNTED)
        never_a_program = bool((no_program | silent).all())
        silent |= no_program & (~rows["wrong"] | never_a_program)
        summaries.append(Summary(str(task), str(mode), rows[~silent], rows[silent]))
    return summaries


def basis(frame: pd.DataFrame) -> list[str]:
    """Say where the figures in a frame come from, and how far they can be trusted."""
    whose = "example" if (frame["prices"] == "example").any() else "your"
    if is_from_logs(frame):
        return [f"Estimated from {counted(len(frame), 'logged conversation')}, at {whose} prices."]
    sources = [source for source in _SOURCES if (frame["figures"] == source).any()]
    sentences = [f"{_SOURCES[source]}, at {whose} prices." for source in sources]
    sentences += [_CAVEATS[source] for source in sources if source in _CAVEATS]
    if "ended" in frame and frame["cost"].isna().any():
        sentences.append("Usage is missing from some responses, so their runs have no cost.")
    return sentences or ["No request was answered, so nothing was measured."]


def is_from_logs(frame: pd.DataFrame) -> bool:
    return "cost_programs_low" in frame


def percent(share: float) -> str:
    # Nothing is free, so a saving is never rounded up to the whole.
    return "99%" if 0.99 < share < 1 else f"{share:,.0%}"


def dollars(amount: float) -> str:
    if 0 < amount < 0.01:
        return f"${amount:.4f}"
    return f"${amount:,.0f}" if amount >= 100 else f"${amount:.2f}"


def seconds(amount: float) -> str:
    return f"{amount:,.1f} s"


def figure(amount: float) -> str:
    """Write a number with about three digits, and never with an exponent."""
    if amount >= 100:
        return f"{amount:,.0f}"
    if amount >= 10:
        return f"{amount:.1f}"
    return f"{amount:.2f}" if amount >= 0.1 else f"{amount:.3f}"


def between(low: float, high: float, unit: Unit) -> str:
    return unit(low) if unit(low) == unit(high) else f"{unit(low)} to {unit(high)}"


def change(low: float, high: float, unit: Unit) -> str:
    """Write a change as "76% less", "20% to 50% more" or "between 10% less and 30% more"."""
    if high < 0:
        return f"{between(-high, -low, unit)} less"
    if low >= 0:
        return f"{between(low, high, unit)} more"
    return f"between {unit(-low)} less and {unit(high)} more"


def listed(names: Sequence[str], most: int = 8) -> str:
    """Write "a, b and c", or "a, b and 5 more"."""
    shown = [clip(name, 70) for name in names[:most]]
    *others, last = shown + [f"{len(names) - most:,} more"] * (len(names) > most)
    return f"{', '.join(others)} and {last}" if others else last
