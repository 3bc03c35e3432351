"""One recommendation for a whole workload, from `compare`'s frame or from `screen`'s."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isnan
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..estimates import require_amount
from ..loop.text import counted
from .display import Span, between, change, dollars, listed, percent, seconds
from .logs import break_even_between
from .transcript import LONG_PROGRAM, SHORT_PROGRAM
from .verdict import MARGIN, Measure, Summary, Verdict, tidied, verdicts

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


class Option(NamedTuple):
    """One way to run the workload."""

    label: str
    mode: str
    cost: Span


@dataclass
class Advice:
    recommendation: str = ""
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
    advice = advise(frame, runs_per_day, today)
    by_task = [_indented(f"{each.task}: {each.advice}.", each.reasons) for each in advice.verdicts]
    paragraphs = ["\n".join(by_task)] if by_task else []
    if runs_per_day is not None or is_from_logs(frame):
        paragraphs.insert(0, advice.recommendation)
        costs = [f"{each.label}: {each.cost.written(dollars)}" for each in advice.options]
        sections = {f"Cost {advice.period}": costs} | advice.sections
        paragraphs += [_indented(f"{name}:", lines) for name, lines in sections.items() if lines]
    return "\n\n".join([*paragraphs, "\n".join(basis(frame))])


def advise(
    frame: pd.DataFrame, runs_per_day: RunsPerDay | None = None, today: Today | None = None
) -> Advice:
    if today not in (None, "plain", "parallel"):
        raise ValueError(f'today must be "plain" or "parallel", not {today!r}.')
    if frame.empty:
        raise ValueError("The frame has no rows.")
    if is_from_logs(frame):
        advice = _for_logs(frame.reset_index(drop=True), runs_per_day)
    else:
        advice = _for_tasks(tidied(frame), runs_per_day, today)
    advice.assumptions.append(f"Prices in {'; '.join(map(str, frame['rates'].unique()))}.")
    return advice


def is_from_logs(frame: pd.DataFrame) -> bool:
    return "cost_programs_low" in frame


def basis(frame: pd.DataFrame) -> list[str]:
    """Say where the figures in a frame come from, and how far they can be trusted."""
    prices = "at example prices" if (frame["prices"] == "example").any() else "at your prices"
    if is_from_logs(frame):
        return [f"Estimated from {counted(len(frame), 'logged conversation')}, {prices}."]
    sources, sentences = set(frame["figures"]), []
    if "estimated" in sources:
        sentences.append(f"Estimated with the simulator's scripted model, {prices}.")
        sentences.append("Each range runs from the plan to longer programs with typical reasoning.")
    if "measured" in sources:
        sentences.append(f"Measured on the deployment, {prices}.")
    if "local runtime" in sources:
        sentences.append(f"Measured with a local runtime, {prices}.")
        sentences.append("A local runtime has neither the service's overhead nor its pauses.")
    if "ended" in frame and frame["cost"].isna().any():
        sentences.append("Usage is missing from some responses, so their runs have no cost.")
    return sentences or ["No request was answered, so nothing was measured."]


def _indented(heading: str, lines: list[str]) -> str:
    return "\n    ".join([heading, *lines])


def _less(amount: float, other: float) -> float:
    """Subtract as a reader would, from the whole dollars that large amounts are shown in."""
    return round(amount) - round(other) if abs(amount - other) >= 100 else amount - other


def _cost_of_measuring(each_mode_once: float) -> str:
    return f"Three live repeats in each mode would cost up to {dollars(3 * each_mode_once)}."


# The tasks of a comparison


def _for_tasks(rows: pd.DataFrame, runs_per_day: RunsPerDay | None, today: Today | None) -> Advice:
    daily = {} if runs_per_day is None else _daily_runs(list(rows["task"].unique()), runs_per_day)
    warm = rows["task"].map(daily) >= WARM_FROM
    saved = rows["cold_start_cost"] * warm
    costs = {name: rows[name] - saved for name in ("cost", "cost_low", "cost_high")}
    advice = Advice(verdicts=verdicts(rows.assign(**costs), today))
    in_use = [each for each in advice.verdicts if daily.get(each.task) or not daily]
    gaining = [each for each in in_use if each.choice == "program"]
    to_parallel = today != "parallel" and any(map(_moves_to_parallel, in_use))

    advice.recommendation = _what_to_use(in_use, to_parallel)
    if to_parallel:
        advice.changes.append(_FOR_PARALLEL_CALLS)
    if gaining:
        advice.changes.append(_FOR_PROGRAMS)
    if daily:
        share = percent(sum(daily[each.task] for each in gaining) / sum(daily.values()))
        of_tasks = f"{len(gaining)} of {counted(len(in_use), 'task')}"
        advice.gains.append(f"Programs are advised for {share} of the runs, in {of_tasks}.")
        _add_the_month(advice, in_use, daily, today)
        rates = listed([f'{runs:,.10g} of "{task}"' for task, runs in daily.items()])
        if not hasattr(runs_per_day, "items"):
            rates = f"{runs_per_day:,.10g} of each task"
        advice.assumptions.append(f"Runs a day: {rates}. A month is {DAYS_A_MONTH} days.")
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
    daily = dict.fromkeys(tasks, 0.0)
    for task, runs in runs_per_day.items():
        if task not in tasks:
            raise ValueError(f"runs_per_day names {task!r}, but the tasks are {tasks}.")
        daily[task] = require_amount(f"runs_per_day for {task!r}", runs)
    if not any(daily.values()):
        raise ValueError("runs_per_day must be above zero for at least one task.")
    return daily


def _moves_to_parallel(verdict: Verdict) -> bool:
    if verdict.rival is None or verdict.choice == "program":
        return False
    return bool(verdict.rival.span("cost").value < verdict.preferring("plain").span("cost").value)


def _what_to_use(judged: list[Verdict], to_parallel: bool) -> str:
    """Put all the verdicts into one sentence."""
    programs = [each for each in judged if each.choice == "program"]
    direct = [each for each in judged if each.choice == "direct"]
    plain = [each for each in direct if each.chosen.mode == "plain"]
    others = [each for each in direct if each not in plain]
    use = "use" if any(each.sure for each in others) else "probably use"
    groups = {
        "use programs for": [each for each in programs if each.sure],
        "probably use programs for": [each for each in programs if not each.sure],
        "take more repeats of": [each for each in judged if each.choice == "measure"],
        "there is no verdict on": [each for each in judged if each.choice == "none"],
        "make one call a turn for": plain,
        f"{use} parallel calls for" if to_parallel else "keep direct calls for": others,
    }

    def which(group: list[Verdict]) -> str:
        if len(group) == len(judged) > 1:
            return "every task"
        return "the other tasks" if group is others and len(group) > 1 else _names(group)

    sentence = "; ".join(f"{advice} {which(group)}" for advice, group in groups.items() if group)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _add_the_month(
    advice: Advice, in_use: list[Verdict], daily: dict[str, float], today: Today | None
) -> None:
    """Add what the recommended modes cost in a month, against today's and the other choices."""
    if not (priced := [each for each in in_use if each.rival]):
        return
    now = [each.preferring(today or "plain") for each in priced]
    parallel = [each.preferring("parallel") for each in priced]
    programs = [each.preferring("programmatic") for each in priced]
    chosen = [each.chosen for each in priced]
    for label, mode, summaries in [
        ("One call a turn", "plain", now),
        ("Parallel calls", "parallel", parallel),
        ("Programs where they gain", "programmatic", [] if chosen == programs else chosen),
        ("Programs wherever they work", "programmatic", programs),
    ]:
        if any(each.mode == mode for each in summaries):
            advice.options.append(Option(label, mode, _monthly(summaries, daily)))

    before, after = _monthly(now, daily).value, _monthly(chosen, daily).value
    in_parallel = _monthly(parallel, daily).value
    saved = dollars(_less(before, after))
    if after == before:
        outcome = f"That leaves the cost at {dollars(before)} a month"
    elif today or in_parallel == before:
        outcome = f"That saves about {saved} of today's {dollars(before)} a month"
        if after < in_parallel < before:
            alone = dollars(_less(before, in_parallel))
            outcome += f", of which parallel calls alone would save {alone}"
    else:
        otherwise = dollars(_less(in_parallel, after)) if in_parallel > after else "nothing"
        outcome = (
            f"That saves about {saved} of {dollars(before)} a month if your agent makes one call "
            f"a turn today, and {otherwise} if it makes several"
        )
    if unpriced := [each for each in in_use if not each.rival]:
        outcome += f", not counting {_names(unpriced)}"
    advice.recommendation += f" {outcome}."

    def wait(summaries: list[Summary]) -> str:
        runs = DAYS_A_MONTH * sum(daily[each.task] for each in summaries)
        return (_monthly(summaries, daily, "seconds") * (1 / runs)).range(seconds)

    advice.gains.append(f"The average run takes {wait(now)} today, and would take {wait(chosen)}.")


def _monthly(summaries: list[Summary], daily: dict[str, float], measure: Measure = "cost") -> Span:
    total = Span()
    for each in summaries:
        span = each.span(measure)
        if not each.estimated:  # an estimate keeps its range, but repeats average out
            span = Span(span.value, span.value, span.value)
        total += span * daily[each.task]
    return total * DAYS_A_MONTH


def _names(judged: list[Verdict]) -> str:
    return listed([f'"{each.task}"' for each in judged])


# The conversations of a log


def _for_logs(frame: pd.DataFrame, runs_per_day: RunsPerDay | None) -> Advice:
    if frame["rates"].nunique() > 1:
        raise ValueError("These rows were screened at different prices. Use the same for each log.")
    advice, scale, warm = Advice(period="for these conversations"), 1.0, True
    if runs_per_day is not None:
        if not (daily := require_amount("runs_per_day", runs_per_day)):
            raise ValueError("runs_per_day must be above zero.")
        traffic = f"{daily:,.10g} conversations a day like these, for {DAYS_A_MONTH} days."
        advice = Advice(assumptions=[traffic])
        scale, warm = daily * DAYS_A_MONTH / len(frame), daily >= WARM_FROM
    advice.assumptions += [_CACHE[warm], *_what_the_log_held(frame)]
    if not frame["tool_calls"].any():
        advice.recommendation = "Change nothing: the log has no tool calls to save on."
        return advice

    rows = frame.copy()
    for cost in ("cost", "cost_parallel", "cost_programs_low", "cost_programs_high"):
        cold_start = "cold_start_cost_programs" if "programs" in cost else "cold_start_cost"
        rows[cost] = scale * (rows[cost] if warm else rows[cost] + rows[cold_start])
    _add_the_choice(advice, rows)
    advice.gains, advice.measuring = _where_the_gain_is(rows), _worth_measuring(frame)
    return advice


def _add_the_choice(advice: Advice, rows: pd.DataFrame) -> None:
    """No formula predicts a program's length, so a verdict needs short and long ones to agree."""
    today, parallel = rows["cost"].sum(), rows["cost_parallel"].sum()
    gains = rows["cost_programs_high"] < rows["cost_parallel"]
    may_gain = rows["cost_programs_low"] < rows["cost_parallel"]

    def with_programs(chosen: pd.Series[bool] | bool) -> Span:
        """The total with programs in the chosen conversations, and parallel calls in the rest."""
        others = parallel - (rows["cost_parallel"] * chosen).sum()
        least = others + (rows["cost_programs_low"] * chosen).sum()
        return Span(least, least, others + (rows["cost_programs_high"] * chosen).sum())

    def saving(cost: Span) -> str:
        saved = between(_less(today, cost.high), _less(today, cost.low), dollars)
        return f"{saved} of today's {dollars(today)} {advice.period}"

    nowhere, everywhere = with_programs(False), with_programs(True)
    enough = (1 - MARGIN) * parallel
    pays = with_programs(gains).high < enough
    chosen = gains if pays else may_gain
    where_chosen = with_programs(chosen)
    to_parallel, may_pay = parallel < (1 - PARALLEL_MARGIN) * today, where_chosen.low < enough

    if everywhere.high < enough:
        advice.recommendation = f"Use programs: short or long, they save {saving(everywhere)}."
    elif pays:
        advice.recommendation = (
            f"Use programs for the {percent(gains.mean())} of conversations that gain, mostly "
            f"through {next(iter(saving_by_tool(rows[gains])))}, and parallel calls for the rest. "
            f"That saves {saving(where_chosen)}."
        )
    else:
        action = f"Keep calling tools as you do, at {dollars(today)} {advice.period}."
        if to_parallel:
            action = f"Switch to parallel calls, a small change that saves up to {saving(nowhere)}."
        against = _against_programs(parallel, where_chosen.low, everywhere.high, may_pay)
        advice.recommendation = f"{action} {against}"

    advice.options = [
        Option("As logged", "plain", Span(today, today, today)),
        Option("Parallel calls", "parallel", nowhere),
        Option("Programs for every conversation", "programmatic", everywhere),
    ]
    if chosen.any() and not chosen.all():
        label = f"Programs for {percent(chosen.mean())} of conversations"
        advice.options.append(Option(label, "programmatic", where_chosen))
    if to_parallel:
        advice.changes.append(_FOR_PARALLEL_CALLS)
    if may_pay:
        advice.changes.append(_FOR_PROGRAMS)


def _against_programs(parallel: float, best: float, worst: float, may_pay: bool) -> str:
    saved, added = _less(parallel, best), _less(worst, parallel)
    at_best = f"at best they save another {dollars(saved)} ({percent(saved / (parallel or 1))})"
    at_worst = f"at worst they cost {change(added, added, dollars)}"
    if may_pay:
        return f"Do not adopt programs without a live trial: {at_best}, but {at_worst}."
    too_little = f"short of the {MARGIN:.0%} that would justify the work"
    return f"Do not adopt programs: {at_best}, {too_little}, and {at_worst}."


def _where_the_gain_is(rows: pd.DataFrame) -> list[str]:
    parallel = rows["cost_parallel"]
    short, long = rows["cost_programs_low"], rows["cost_programs_high"]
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
    in_doubt = (savings > 0) & (frame["cost_programs_high"] > frame["cost_parallel"])
    best = frame.loc[savings[in_doubt if in_doubt.any() else savings > 0].nlargest(5).index]
    if best.empty:
        return []
    each_mode = best[["cost", "cost_parallel", "cost_programs_high"]]
    names, lengths = list(map(str, best["conversation"])), best["break_even_tokens"]
    span = between(lengths.min(), lengths.max(), "{:,.0f}".format)
    return [
        f"The conversations most worth measuring are records {listed(names)}. "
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
        lines.append(f"The log lacked {listed(gaps)}, so the real cost may differ.")
    return lines
