"""One recommendation for a whole workload, from `compare`'s frame or from `screen`'s."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isnan
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..estimates import LONG_PROGRAM, SHORT_PROGRAM, require_amount
from ..loop.text import counted
from .summary import (
    Measure,
    Span,
    Summary,
    basis,
    between,
    change,
    dollars,
    is_from_logs,
    listed,
    percent,
    seconds,
    tidied,
)
from .transcript import break_even_between
from .verdict import MARGIN, Verdict, verdicts

if TYPE_CHECKING:
    import pandas as pd

RunsPerDay = Mapping[str, float] | float
Today = Literal["plain", "parallel"]

DAYS_A_MONTH = 30
WARM_FROM = 48
"""Runs a day. A prompt stays cached for half an hour, so from here on the prefix is found there."""
PARALLEL_MARGIN = 0.01
"""Parallel calls take little work, so they are advised for any saving from this share up."""

_CACHE = {
    True: f"From {WARM_FROM} runs a day, instructions and tool definitions stay in the cache.",
    False: f"Below {WARM_FROM} runs a day, each run is taken to start with an empty prompt cache.",
}
_REAL_LENGTHS = f"Real models have spent {SHORT_PROGRAM} to {LONG_PROGRAM:,} tokens on a program."
_FOR_PROGRAMS = (
    "For programs: a deployment that accepts them, the Responses API, an output schema for each "
    "tool that reads, and a loop that offers them to the requests that gain. Writes stay direct."
)
_FOR_PARALLEL_CALLS = (
    "For parallel calls: allow parallel_tool_calls, remove any instruction to make one call at a "
    "time, and answer every call of a response."
)
_COSTS_OF_A_LOG = {  # each with the column that says what a cold cache adds to it
    "cost": "cold_start_cost",
    "cost_parallel": "cold_start_cost",
    "cost_programs_low": "cold_start_cost_programs",
    "cost_programs_high": "cold_start_cost_programs",
}


class Option(NamedTuple):
    """One way to run the workload."""

    label: str
    mode: str
    cost: Span


@dataclass
class Advice:
    recommendation: str
    options: list[Option] = field(default_factory=list)
    period: str = "a month"
    """What the options' dollars are for."""
    gains: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    measuring: list[str] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)

    @property
    def sections(self) -> dict[str, list[str]]:
        return {
            "Where the gain is": self.gains,
            "Assumptions": self.assumptions,
            "What would have to change": self.changes,
            "Measuring it live": self.measuring,
        }


def recommend(
    frame: pd.DataFrame, runs_per_day: RunsPerDay | None = None, *, today: Today | None = None
) -> str:
    """Say what to do, given a frame from `compare` or from `screen`.

    `runs_per_day` puts the answer in dollars a month. It is the conversations a day for `screen`'s
    frame; for `compare`'s, a number for each task by name, or one number for each of them.
    `today` says whether your agent makes "plain" or "parallel" calls. A log shows that by itself.
    """
    advice, indent = advise(frame, runs_per_day, today), "\n    "
    by_task = (indent.join([f"{v.task}: {v.advice}.", *v.reasons]) for v in advice.verdicts)
    paragraphs = ["\n".join(by_task)]
    if runs_per_day is not None or is_from_logs(frame):
        costs = [f"{each.label}: {each.cost.written(dollars)}" for each in advice.options]
        sections = {f"Cost {advice.period}": costs} | advice.sections
        details = (indent.join([f"{name}:", *lines]) for name, lines in sections.items() if lines)
        paragraphs = [advice.recommendation, *paragraphs, *details]
    return "\n\n".join(filter(None, [*paragraphs, "\n".join(basis(frame))]))


def advise(
    frame: pd.DataFrame, runs_per_day: RunsPerDay | None = None, today: Today | None = None
) -> Advice:
    if today not in (None, "plain", "parallel"):
        raise ValueError(f'today must be "plain" or "parallel", not {today!r}.')
    if frame.empty:
        raise ValueError("The frame has no rows.")
    if is_from_logs(frame):
        advice = _for_logs(frame, runs_per_day)
    else:
        advice = _for_tasks(tidied(frame), runs_per_day, today)
    advice.assumptions.append(f"Prices in {'; '.join(map(str, frame['rates'].unique()))}.")
    return advice


def _less(amount: float, other: float) -> float:
    """Subtract as a reader would, from the whole dollars that large amounts are shown in."""
    return round(amount) - round(other) if abs(amount - other) >= 100 else amount - other


def _cost_of_measuring(each_mode_once: float) -> str:
    return f"Three live repeats in each mode would cost up to {dollars(3 * each_mode_once)}."


# The tasks of a comparison


def _for_tasks(rows: pd.DataFrame, runs_per_day: RunsPerDay | None, today: Today | None) -> Advice:
    daily = {} if runs_per_day is None else _daily_runs(list(rows["task"].unique()), runs_per_day)
    warm = rows["task"].isin([task for task, runs in daily.items() if runs >= WARM_FROM])
    saved = rows["cold_start_cost"] * warm
    costs = {name: rows[name] - saved for name in ("cost", "cost_low", "cost_high")}
    judged = verdicts(rows.assign(**costs))
    in_use = [each for each in judged if daily.get(each.task) or not daily]
    gaining = [each for each in in_use if each.choice == "program"]
    to_parallel = today != "parallel" and any(each.parallel_saves for each in in_use)

    advice = Advice(_what_to_use(in_use, to_parallel), verdicts=judged)
    advice.changes = [_FOR_PARALLEL_CALLS] * to_parallel + [_FOR_PROGRAMS] * bool(gaining)
    if daily:
        share = percent(sum(daily[each.task] for each in gaining) / sum(daily.values()))
        of_tasks = f"{len(gaining)} of {counted(len(in_use), 'task')}"
        advice.gains = [f"Programs are advised for {share} of the runs, in {of_tasks}."]
        _add_the_sums(advice, in_use, daily, today)
        rates = [f'{daily.get(each.task, 0):,.10g} of "{each.task}"' for each in judged]
        if not hasattr(runs_per_day, "items"):
            rates = [f"{runs_per_day:,.10g} of each task"]
        advice.assumptions = [f"Runs a day: {listed(rates)}. A month is {DAYS_A_MONTH} days."]
    advice.assumptions += [_CACHE[each] for each in warm.unique()]
    if not (estimates := rows[rows["figures"] == "estimated"]).empty:
        advice.measuring = [
            f"{_REAL_LENGTHS} One live run shows which side of the break-even length yours is on.",
            _cost_of_measuring(estimates.groupby(["task", "mode"])["cost_high"].max().sum()),
        ]
    return advice


def _daily_runs(tasks: list[str], runs_per_day: RunsPerDay) -> dict[str, float]:
    if not hasattr(runs_per_day, "items"):  # as a mapping or a pandas Series has
        runs_per_day = dict.fromkeys(tasks, runs_per_day)
    daily = {}
    for task, runs in runs_per_day.items():
        if task not in tasks:
            known = ", ".join(map(repr, tasks))
            raise ValueError(f"runs_per_day names {task!r}, but the tasks are {known}.")
        daily[task] = require_amount(f"runs_per_day for {task!r}", runs)
    if not any(daily.values()):
        raise ValueError("runs_per_day must be above zero for at least one task.")
    return daily


def _what_to_use(judged: list[Verdict], to_parallel: bool) -> str:
    """Put all the verdicts into one sentence."""
    direct = [each for each in judged if each.choice == "direct"]
    use = "use" if any(each.sure for each in direct) else "probably use"
    programs = [each for each in judged if each.choice == "program"]
    groups = {
        "use programs for": [each for each in programs if each.sure],
        "probably use programs for": [each for each in programs if not each.sure],
        "take more repeats of": [each for each in judged if each.choice == "measure"],
        "there is no verdict on": [each for each in judged if each.choice == "none"],
        f"{use} parallel calls for" if to_parallel else "keep direct calls for": direct,
    }

    def which(group: list[Verdict]) -> str:
        if len(group) == len(judged) > 1:
            return "every task"
        return "the other tasks" if group is direct and len(group) > 1 else _names(group)

    sentence = "; ".join(f"{advice} {which(group)}" for advice, group in groups.items() if group)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _add_the_sums(
    advice: Advice, in_use: list[Verdict], daily: dict[str, float], today: Today | None
) -> None:
    """Add what the recommended modes cost in a month, against today's and the other choices."""
    if not (summed := [each for each in in_use if each.rival]):
        return

    def monthly(modes: Sequence[Summary], measure: Measure = "cost") -> Span:
        spans = (each.in_the_long_run(measure) * daily[each.task] for each in modes)
        return sum(spans, Span()) * DAYS_A_MONTH

    now, parallel, programs = (
        [each.preferring(mode) for each in summed]
        for mode in (today or "plain", "parallel", "programmatic")
    )
    chosen = [
        each.preferring("programmatic" if each.choice == "program" else "") for each in summed
    ]
    advice.options = [
        Option(label, mode, monthly(modes))
        for label, mode, modes in [
            ("One call a turn", "plain", now),
            ("Parallel calls", "parallel", parallel),
            ("Programs where they gain", "programmatic", [] if chosen == programs else chosen),
            ("Programs wherever they work", "programmatic", programs),
        ]
        if any(each.mode == mode for each in modes)
    ]

    before, in_parallel, after = (monthly(modes).value for modes in (now, parallel, chosen))
    saved = dollars(_less(before, after))
    if after == before:
        outcome = f"That leaves the cost at {dollars(before)} a month"
    elif today or in_parallel == before:
        outcome = f"That saves about {saved} of today's {dollars(before)} a month"
    else:
        otherwise = dollars(_less(in_parallel, after)) if in_parallel > after else "nothing"
        outcome = (
            f"That saves about {saved} of {dollars(before)} a month if your agent makes one call "
            f"a turn today, and {otherwise} if it makes several"
        )
    if unsummed := [each for each in in_use if not each.rival]:
        outcome += f", not counting {_names(unsummed)}"
    advice.recommendation += f" {outcome}."

    runs = DAYS_A_MONTH * sum(daily[each.task] for each in summed)
    waits = [monthly(modes, "seconds") * (1 / runs) for modes in (now, chosen)]
    was, will_be = (between(wait.low, wait.high, seconds) for wait in waits)
    advice.gains.append(f"The average run takes {was} today, and would take {will_be}.")


def _names(judged: list[Verdict]) -> str:
    return listed([f'"{each.task}"' for each in judged])


# The conversations of a log


def _for_logs(frame: pd.DataFrame, runs_per_day: RunsPerDay | None) -> Advice:
    period, scale, warm, traffic = "for these conversations", 1.0, True, []
    if runs_per_day is not None:
        if not (daily := require_amount("runs_per_day", runs_per_day)):
            raise ValueError("runs_per_day must be above zero.")
        period, scale, warm = "a month", daily * DAYS_A_MONTH / len(frame), daily >= WARM_FROM
        traffic = [f"{daily:,.10g} conversations a day like these, for {DAYS_A_MONTH} days."]
    frame = frame.reset_index(drop=True)
    rows = frame.copy()
    for cost, cold_start in _COSTS_OF_A_LOG.items():
        rows[cost] = scale * (rows[cost] + (0 if warm else rows[cold_start]))
    if rows["tool_calls"].any():
        advice = _weigh_logs(rows, period)
        advice.gains, advice.measuring = _where_the_gain_is(rows), _worth_measuring(frame)
    else:
        advice = Advice("Change nothing: the log has no tool calls, so there is nothing to save.")
    advice.assumptions = [*traffic, _CACHE[warm], *_what_the_log_held(rows)]
    return advice


def _weigh_logs(rows: pd.DataFrame, period: str) -> Advice:
    """No formula predicts a program's length, so a verdict needs short and long ones to agree."""
    logged, parallel, short, long = (rows[cost] for cost in _COSTS_OF_A_LOG)
    today, direct = logged.sum(), parallel.sum()
    gains, may_gain = long < parallel, short < parallel

    def programs_for(chosen: pd.Series[bool] | bool) -> Span:
        least, most = ((parallel + (cost - parallel) * chosen).sum() for cost in (short, long))
        return Span(least, least, most)

    def saving(cost: Span) -> str:
        saved = between(_less(today, cost.high), _less(today, cost.low), dollars)
        return f"{saved} of today's {dollars(today)} {period}"

    in_parallel, everywhere = programs_for(False), programs_for(True)
    where_sure, at_best = programs_for(gains), programs_for(may_gain)
    enough = (1 - MARGIN) * direct
    to_parallel, may_pay = bool(direct < (1 - PARALLEL_MARGIN) * today), bool(at_best.low < enough)
    if everywhere.high < enough:
        recommendation = f"Use programs: short or long, they save {saving(everywhere)}."
    elif where_sure.high < enough:
        recommendation = (
            f"Use programs for the {percent(gains.mean())} of conversations that gain, mostly "
            f"through {next(iter(saving_by_tool(rows[gains])))}, and parallel calls for the rest. "
            f"That saves {saving(where_sure)}."
        )
    else:
        first = f"Keep calling tools as you do, at {dollars(today)} {period}."
        if to_parallel:
            first = f"Let the agent read in parallel, which saves up to {saving(in_parallel)}."
        best, worst = _less(direct, at_best.low), _less(everywhere.high, direct)
        recommendation = (
            f"{first} {'Measure before you' if may_pay else 'Do not'} switch to programs: short "
            f"ones would save at most {dollars(best)} more, and long ones used everywhere would "
            f"cost {change(worst, worst, dollars)}."
        )

    options = [
        Option("As logged", "plain", Span(today, today, today)),
        Option("Parallel calls", "parallel", in_parallel),
        Option("Programs for every conversation", "programmatic", everywhere),
    ]
    chosen = gains if where_sure.high < enough else may_gain
    if 0 < chosen.sum() < len(rows):
        label = f"Programs for {percent(chosen.mean())} of conversations"
        options.append(Option(label, "programmatic", programs_for(chosen)))
    changes = [_FOR_PARALLEL_CALLS] * to_parallel + [_FOR_PROGRAMS] * may_pay
    return Advice(recommendation, options, period, changes=changes)


def _where_the_gain_is(rows: pd.DataFrame) -> list[str]:
    _, parallel, short, long = (rows[cost] for cost in _COSTS_OF_A_LOG)
    turns, fewer = rows["model_turns"], rows["model_turns_parallel"]
    lines = [
        f"Parallel calls shorten {percent((fewer < turns).mean())} of conversations. "
        f"Model turns go from {turns.sum():,} to {fewer.sum():,} at best.",
        f"Programs beat parallel calls in {percent((short < parallel).mean())} of conversations "
        f"if they are short, and in {percent((long < parallel).mean())} if they are long.",
    ]
    if by_tool := saving_by_tool(rows):
        total = sum(by_tool.values())
        shares = [f"{name} ({percent(saved / total)})" for name, saved in by_tool.items()]
        lines.append(f"The tools that hold the gain are {listed(shares, 5)}.")
    if not isnan(even := break_even_between(parallel.sum(), short.sum(), long.sum())):
        overall = f"break even at {even:,.0f} tokens" if even else "never break even"
        lines.append(f"Offered to every conversation, programs {overall}. {_REAL_LENGTHS}")
    return lines


def _worth_measuring(frame: pd.DataFrame) -> list[str]:
    savings = frame["cost_parallel"] - frame["cost_programs_low"]
    best = frame.loc[savings[savings > 0].nlargest(5).index]
    if best.empty:
        return []
    each_mode = best[["cost", "cost_parallel", "cost_programs_high"]]
    names, lengths = list(map(str, best["conversation"])), best["break_even_tokens"]
    span = between(lengths.min(), lengths.max(), "{:,.0f}".format)
    return [
        f"To check this, measure the conversations that gain most: records {listed(names)}. "
        f"Their programs break even at {span} tokens.",
        _cost_of_measuring(each_mode.add(best["cold_start_cost_programs"], axis=0).sum().sum()),
    ]


def saving_by_tool(frame: pd.DataFrame) -> dict[str, float]:
    """Share each conversation's best saving among the reads that it regroups, the largest first."""
    savings = frame["cost"] - frame[["cost_parallel", "cost_programs_low"]].min(axis=1)
    by_tool: dict[str, float] = {}
    for saving, grouped in zip(savings, frame["grouped_reads"], strict=True):
        calls = json.loads(grouped) if saving > 0 else {}
        for name, number in calls.items():
            by_tool[name] = by_tool.get(name, 0) + saving * number / sum(calls.values())
    return dict(sorted(by_tool.items(), key=lambda pair: -pair[1]))


def _what_the_log_held(rows: pd.DataFrame) -> list[str]:
    lines = []
    if reads := sorted({name for tally in rows["reads"].unique() for name in json.loads(tally)}):
        lines += [
            f"Taken for reads, which change nothing: {listed(reads, 20)}.",
            "Parallel calls are a best case: a log does not show that a call waited on a decision.",
        ]
    lacked = Counter(what for text in rows["lacked"].dropna() for what in text.split("; ") if what)
    if gaps := [what if n == len(rows) else f"{what} (in {n:,})" for what, n in lacked.items()]:
        lines.append(f"The log lacked {listed(gaps)}, so the real cost may be higher.")
    return lines
