"""One recommendation for a whole workload, from `compare`'s frame or from `screen`'s."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf, isnan
from numbers import Real
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..estimates import LONG_PROGRAM, SHORT_PROGRAM
from ..loop.text import counted
from .summary import (
    Measure,
    Span,
    Summary,
    basis,
    between,
    dollars,
    is_from_logs,
    listed,
    percent,
    seconds,
    tidied,
)
from .transcript import CONVERSATION_COLUMNS, break_even_between
from .verdict import MARGIN, Verdict, verdicts

if TYPE_CHECKING:
    import pandas as pd

RunsPerDay = Mapping[str, float] | float
Today = Literal["plain", "parallel"]

DAYS_A_MONTH = 30
WARM_FROM = 48
"""Runs a day. A prompt stays cached for half an hour, so from here on the prefix is found there."""
WORTH_A_CHANGE = 0.01
"""Parallel calls take little work, so they are advised for any saving from this share up."""
LIVE_REPEATS = 3
WORTH_MEASURING = 5

_REAL_LENGTHS = (
    f"Real models have spent {SHORT_PROGRAM} to {LONG_PROGRAM:,} tokens on a program, "
    "with its reasoning."
)
_TO_USE_PROGRAMS = (
    "For programs: a deployment that accepts them, the Responses API, an output schema for each "
    "tool that reads, and a loop that resumes a paused program. Writes stay direct calls."
)
_TO_USE_PARALLEL_CALLS = (
    "For parallel calls: allow parallel_tool_calls, remove any instruction to make one call at a "
    "time, and answer every call of a response."
)


class Option(NamedTuple):
    """A bar of the picture."""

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
        sections = {
            "Where the gain is": self.gains,
            "Assumptions": self.assumptions,
            "What would have to change": self.changes,
            "Measuring it live": self.measuring,
        }
        return {heading: lines for heading, lines in sections.items() if lines}


def recommend(
    frame: pd.DataFrame, runs_per_day: RunsPerDay | None = None, *, today: Today | None = None
) -> str:
    """Say what to do, given a frame from `compare` or from `screen`.

    `runs_per_day` puts the answer in dollars a month. It is the conversations a day for `screen`'s
    frame; for `compare`'s, a number for each task by name, or one number for each of them.
    `today` says whether your agent makes "plain" or "parallel" calls. A log shows that by itself.
    """
    advice = advise(frame, runs_per_day, today)
    by_task = [_paragraph(f"{each.task}: {each.advice}.", each.reasons) for each in advice.verdicts]
    if runs_per_day is None and by_task:
        return "\n".join([*by_task, "", *basis(frame)])
    costs = [f"{each.label}: {cost_in_words(each.cost)}" for each in advice.options]
    sections = {f"Cost {advice.period}": costs} | advice.sections
    paragraphs = [
        advice.recommendation,
        "\n".join(by_task),
        *(_paragraph(f"{heading}:", lines) for heading, lines in sections.items() if lines),
        "\n".join(basis(frame)),
    ]
    return "\n\n".join(filter(None, paragraphs))


def _paragraph(headline: str, lines: list[str]) -> str:
    return "\n    ".join([headline, *lines])


def cost_in_words(cost: Span) -> str:
    """A log gives no best estimate for programs, so their `value` is only the low end."""
    spread = between(cost.low, cost.high, dollars)
    return spread if dollars(cost.value) in spread.split() else f"{dollars(cost.value)} ({spread})"


def advise(
    frame: pd.DataFrame, runs_per_day: RunsPerDay | None = None, today: Today | None = None
) -> Advice:
    if today not in (None, "plain", "parallel"):
        raise ValueError(f'today must be "plain" or "parallel", not {today!r}.')
    if is_from_logs(frame):
        advice = _for_logs(frame, runs_per_day)
    else:
        advice = _for_tasks(tidied(frame), runs_per_day, today)
    advice.assumptions.append(f"Prices in {'; '.join(map(str, frame['rates'].unique()))}.")
    return advice


def _require_runs(runs: object, name: str = "runs_per_day") -> float:
    if not (isinstance(runs, Real) and 0 <= float(runs) < inf):
        raise ValueError(f"{name} must be a number, zero or more, not {runs!r}.")
    return float(runs)


def _less(amount: float, other: float) -> float:
    """Subtract as a reader would, from the whole dollars that large amounts are shown in."""
    return round(amount) - round(other) if abs(amount - other) >= 100 else amount - other


def _cache_assumption(warm: bool) -> str:
    if warm:
        return f"From {WARM_FROM} runs a day, instructions and tool definitions stay in the cache."
    return f"Below {WARM_FROM} runs a day, each run is taken to start with an empty prompt cache."


# The tasks of a comparison


def _for_tasks(rows: pd.DataFrame, runs_per_day: RunsPerDay | None, today: Today | None) -> Advice:
    tasks = list(rows["task"].unique())
    daily = {} if runs_per_day is None else _daily_runs(tasks, runs_per_day)
    warm = rows["task"].map(lambda task: daily.get(task, 0) >= WARM_FROM).astype(bool)
    saved = rows["cold_start_cost"] * warm
    costs = {name: rows[name] - saved for name in ("cost", "cost_low", "cost_high")}
    judged = verdicts(rows.assign(**costs))
    in_use = [each for each in judged if daily.get(each.task) or not daily]

    advice = Advice(f"{_what_to_use(in_use, today)}.", verdicts=judged)
    gaining = [each for each in in_use if each.choice == "program"]
    if daily:
        share = sum(daily[each.task] for each in gaining) / sum(daily.values())
        of_tasks = f"{len(gaining)} of {counted(len(in_use), 'task')}"
        advice.gains.append(
            f"Programs are advised for {percent(share)} of the runs, in {of_tasks}."
        )
        _add_the_sums(advice, in_use, daily, today)
        rates = [f'{daily[each.task]:,.10g} of "{each.task}"' for each in in_use]
        if len(set(daily.values())) == 1 < len(rates):
            rates = [f"{daily[in_use[0].task]:,.10g} of each task"]
        advice.assumptions.append(f"Runs a day: {listed(rates)}. A month is {DAYS_A_MONTH} days.")
    if idle := [each for each in judged if each not in in_use]:
        advice.assumptions.append(f"runs_per_day gives no runs to {_names(idle)}.")
    advice.assumptions += map(_cache_assumption, sorted(set(warm), reverse=True))

    if gaining:
        advice.changes.append(f"{_TO_USE_PROGRAMS} Offer programs only to the requests that gain.")
    if today != "parallel" and any(_saves(each, today) for each in in_use):
        advice.changes.append(_TO_USE_PARALLEL_CALLS)
    if not (estimates := rows[rows["figures"] == "estimated"]).empty:
        live = LIVE_REPEATS * estimates.groupby(["task", "mode"])["cost_high"].max().sum()
        advice.measuring = [
            f"{_REAL_LENGTHS} One live run shows which side of the break-even length yours is on.",
            f"{LIVE_REPEATS} live repeats of each task and mode would cost up to {dollars(live)}.",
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
        daily[task] = _require_runs(runs, f"runs_per_day for {task!r}")
    if not any(daily.values()):
        raise ValueError("runs_per_day must be above zero for at least one task.")
    return daily


def _what_to_use(judged: list[Verdict], today: Today | None) -> str:
    """Put all the verdicts into one sentence."""
    groups: dict[str, list[Verdict]] = {}
    order = ["program", "measure", "none", "direct"]
    for each in sorted(judged, key=lambda each: order.index(each.choice)):
        use = "use" if each.sure else "probably use"
        direct = f"{use} {each.rival.mode}" if each.rival and _saves(each, today) else "keep direct"
        wording = {
            "program": f"{use} programs for",
            "measure": "take more repeats of",
            "none": "there is no verdict on",
            "direct": f"{direct} calls for",
        }
        groups.setdefault(wording[each.choice], []).append(each)
    parts = [f"{wording} {_names(group)}" for wording, group in groups.items()]
    last, its_tasks = groups.popitem()
    if len(its_tasks) > 1 and (its_tasks[0].choice == "direct" or not groups):
        parts[-1] = f"{last} {'the other tasks' if groups else 'every task'}"
    sentence = "; ".join(parts)
    return sentence[0].upper() + sentence[1:]


def _baseline(verdict: Verdict, today: Today | None) -> Summary | None:
    """Return the direct mode that is in use today, or else the other one, if it has a cost."""
    order = ("parallel", "plain") if today == "parallel" else ("plain", "parallel")
    usable = (verdict.modes.get(mode) for mode in order)
    return next((each for each in usable if each and not each.problem and each.has_usage), None)


def _saves(verdict: Verdict, today: Today | None) -> bool:
    """Whether the best direct mode is cheaper than the one in use."""
    rival, now = verdict.rival, _baseline(verdict, today)
    return bool(rival and now and rival.span("cost").value < now.span("cost").value)


def _add_the_sums(
    advice: Advice, in_use: list[Verdict], daily: dict[str, float], today: Today | None
) -> None:
    """Add what the recommended modes cost in a month, against today's and the other choices."""
    summed = [each for each in in_use if each.rival]
    if not summed:
        return

    def monthly(modes: Iterable[Summary | None], measure: Measure = "cost") -> Span:
        spans = (_figure(each, measure) * daily[each.task] for each in modes if each)
        return sum(spans, Span()) * DAYS_A_MONTH

    now = [_baseline(each, today) for each in summed]
    chosen = [each.chosen for each in summed]
    direct = [_baseline(each, "parallel") for each in summed]
    all_programs = [each.rival if each.program.problem else each.program for each in summed]
    is_plain = any(each and each.mode == "plain" for each in now)
    options = {("One call a turn", "plain"): now} if is_plain else {}
    if direct != now or not is_plain:
        options["Parallel calls", "parallel"] = direct
    if chosen != all_programs and any(each.choice == "program" for each in summed):
        options["Programs where they gain", "programmatic"] = chosen
    if any(not each.program.problem for each in summed):
        options["Programs wherever they work", "programmatic"] = all_programs
    advice.options = [Option(*name, monthly(modes)) for name, modes in options.items()]

    before, in_parallel, after = (monthly(modes).value for modes in (now, direct, chosen))
    outcome = (
        f"That saves about {dollars(_less(before, after))} of today's {dollars(before)} a month"
    )
    if after == before:
        outcome = f"That leaves the cost at {dollars(before)} a month"
    elif today is None and in_parallel != before:
        otherwise = dollars(_less(in_parallel, after)) if in_parallel > after else "nothing"
        outcome = (
            f"That saves about {dollars(_less(before, after))} of {dollars(before)} a month if your "
            f"agent makes one call a turn today, and {otherwise} if it makes several"
        )
    if unsummed := [each for each in in_use if not each.rival]:
        outcome += f", not counting {_names(unsummed)}"
    advice.recommendation += f" {outcome}."

    runs = DAYS_A_MONTH * sum(daily[each.task] for each in summed)
    waits = [monthly(modes, "seconds") * (1 / runs) for modes in (now, chosen)]
    was, will_be = (between(wait.low, wait.high, seconds) for wait in waits)
    instead = "" if was == will_be else f", in place of {was}"
    advice.gains.append(f"The average run takes {will_be}{instead}.")


def _figure(summary: Summary, measure: Measure) -> Span:
    """An estimate keeps its range. Over a month, a measurement's repeats average out."""
    span = summary.span(measure)
    return span if summary.estimated else Span(span.value, span.value, span.value)


def _names(judged: list[Verdict]) -> str:
    return listed([f'"{each.task}"' for each in judged])


# The conversations of a log


def _for_logs(frame: pd.DataFrame, runs_per_day: RunsPerDay | None) -> Advice:
    if missing := [name for name in CONVERSATION_COLUMNS if name not in frame]:
        raise ValueError(f"This is not a frame from screen: it has no {missing[0]!r} column.")
    if frame.empty:
        raise ValueError("The frame has no conversations.")
    period, scale, warm = "for these conversations", 1.0, True
    if runs_per_day is not None:
        if not (daily := _require_runs(runs_per_day)):
            raise ValueError("runs_per_day must be above zero.")
        period, scale, warm = "a month", daily * DAYS_A_MONTH / len(frame), daily >= WARM_FROM
    rows = frame.reset_index(drop=True)
    logged, parallel, short, long = (
        scale * (rows[cost] + (0 if warm else rows[cold_start]))
        for cost, cold_start in {
            "cost": "cold_start_cost",
            "cost_parallel": "cold_start_cost",
            "cost_programs_low": "cold_start_cost_programs",
            "cost_programs_high": "cold_start_cost_programs",
        }.items()
    )
    if not (rows["tool_calls"].any() and logged.any()):
        reason = "has no tool calls" if logged.any() else "costs nothing at these prices"
        advice = Advice(f"Change nothing: the log {reason}, so there is nothing to save.")
    else:
        advice = _weigh_logs(rows, logged, parallel, short, long, period)
    if runs_per_day is not None:
        advice.assumptions.append(f"{daily:,.10g} conversations a day like these, for 30 days.")
    advice.assumptions += [_cache_assumption(warm), *_what_the_log_held(rows)]
    return advice


def _weigh_logs(
    rows: pd.DataFrame,
    logged: pd.Series[float],
    parallel: pd.Series[float],
    short: pd.Series[float],
    long: pd.Series[float],
    period: str,
) -> Advice:
    """No formula predicts a program's length, so a verdict needs short and long to agree."""
    today, direct, low, high = logged.sum(), parallel.sum(), short.sum(), long.sum()
    gains, may_gain = long < parallel, short < parallel
    sure_saving = (parallel - long)[gains].sum()
    possible_saving = (parallel - short)[may_gain].sum()
    parallel_saves = today - direct >= WORTH_A_CHANGE * today

    def programs_for(chosen: pd.Series[bool] | bool) -> Span:
        least, most = ((parallel + (cost - parallel) * chosen).sum() for cost in (short, long))
        return Span(least, least, most)

    def saving(cost: Span) -> str:
        saved = between(_less(today, cost.high), _less(today, cost.low), dollars)
        return f"{saved} of today's {dollars(today)} {period}"

    everywhere, in_parallel = programs_for(True), Span(direct, direct, direct)
    advice = Advice("", period=period)
    advice.options = [
        Option("As logged", "plain", Span(today, today, today)),
        Option("Parallel calls", "parallel", in_parallel),
        Option("Programs for every conversation", "programmatic", everywhere),
    ]
    chosen = gains if sure_saving >= MARGIN * direct else may_gain
    if 0 < chosen.sum() < len(rows):
        label = f"Programs for {percent(chosen.mean())} of conversations"
        advice.options.append(Option(label, "programmatic", programs_for(chosen)))

    worth_trying = possible_saving >= MARGIN * direct
    if high <= (1 - MARGIN) * direct:
        advice.recommendation = f"Use programs: short or long, they save {saving(everywhere)}."
    elif sure_saving >= MARGIN * direct:
        main_tool = listed(list(saving_by_tool(rows[gains]))[:1])
        advice.recommendation = (
            f"Use programs for the {percent(gains.mean())} of conversations that gain, mostly "
            f"through {main_tool}, and parallel calls for the rest. "
            f"That saves {saving(programs_for(gains))}."
        )
    else:
        first = f"Keep calling tools as you do, at {dollars(today)} {period}."
        if parallel_saves:
            first = f"Let the agent read in parallel, which saves up to {saving(in_parallel)}."
        dearer = _less(high, direct)
        second = "Measure before you switch" if worth_trying else "Do not switch"
        at_best = f"at most {dollars(possible_saving)} more" if possible_saving else "nothing"
        advice.recommendation = (
            f"{first} {second} to programs: short ones would save {at_best}, and long ones used "
            f"everywhere would cost {change(dearer, dearer, dollars)}."
        )

    fewer_turns = rows["model_turns_parallel"] < rows["model_turns"]
    advice.gains = [
        f"Parallel calls shorten {percent(fewer_turns.mean())} of conversations. Model turns fall "
        f"from {rows['model_turns'].sum():,} to {rows['model_turns_parallel'].sum():,} at best.",
        f"Programs beat parallel calls in {percent(may_gain.mean())} of conversations if they are "
        f"short, and in {percent(gains.mean())} if they are long.",
    ]
    if by_tool := saving_by_tool(rows):
        total = sum(by_tool.values())
        shares = [f"{name} ({percent(saved / total)})" for name, saved in by_tool.items()]
        advice.gains.append(f"The tools that hold the gain are {listed(shares, 5)}.")
    if not isnan(even := break_even_between(direct, low, high)):
        overall = f"break even at {even:,.0f} tokens" if even else "never break even"
        advice.gains.append(f"Offered to every conversation, programs {overall}. {_REAL_LENGTHS}")

    if parallel_saves:
        advice.changes.append(_TO_USE_PARALLEL_CALLS)
    if worth_trying:
        advice.changes.append(_TO_USE_PROGRAMS)
    if may_gain.any():
        best = rows.loc[(parallel - short)[may_gain].nlargest(WORTH_MEASURING).index]
        direct_and_program = best["cost"] + best["cost_parallel"] + best["cost_programs_high"]
        live = LIVE_REPEATS * (direct_and_program + 3 * best["cold_start_cost_programs"]).sum()
        names, lengths = list(map(str, best["conversation"])), best["break_even_tokens"]
        advice.measuring = [
            f"To check this, measure the conversations that gain most: records {listed(names)}. "
            "Their programs break even at "
            f"{between(lengths.min(), lengths.max(), '{:,.0f}'.format)} tokens.",
            f"{LIVE_REPEATS} live repeats of them in each mode would cost up to {dollars(live)}.",
        ]
    return advice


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
    lacked = Counter(
        what for text in rows["lacked"].fillna("") for what in text.split("; ") if what
    )
    if lacked:
        each = [what if n == len(rows) else f"{what} (in {n:,})" for what, n in lacked.items()]
        lines.append(f"The log lacked {listed(each)}, so the real cost may be higher.")
    return lines
