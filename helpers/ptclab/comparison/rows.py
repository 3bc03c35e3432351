"""Turn a run into a row of a comparison: how it ended, its grade and its figures."""

from dataclasses import replace
from math import nan
from typing import Any

from ..estimates import Prices, Timing
from ..loop.text import printable
from ..loop.trace import Run, RunError, RunInterrupted, Usage
from .checks import Check
from .task import Task
from .transcript import LONG_PROGRAM, Transcript

COLUMNS = (
    *("task", "mode", "repeat", "correct", "requests", "model_turns", "tool_calls"),
    *("input_tokens", "cached_tokens", "output_tokens", "bytes_read", "seconds", "cost"),
    *("figures", "prices", "error", "answer", "ended"),
    *("cost_low", "cost_high", "seconds_low", "seconds_high", "cache_write_tokens"),
    *("model", "rates", "context_window", "setup"),
    *("cold_start_cost", "program_tokens", "cost_per_program_token"),
)
LEFT_OUT = {
    "no program": "the model wrote no program",
    "no plan": "the scripted model has no plan for this question",
    "plan failed": "its plan is faulty, as the scorecard explains",
    "would write": "it reaches a tool that writes, as the scorecard explains",
    "not plain": "the endpoint made parallel calls in plain mode",
    "prompt cut": "the endpoint cut a prompt short, and needs a longer context",
    "service error": "the service failed",
    "capped": "the spending cap was reached",
    "interrupted": "the comparison was interrupted",
    "check failed": "the task's check raised an error",
}
"""The endings that say nothing about a mode, each with why it gives no verdict.

The endings that count are "answered", "refused", "failed" and "too large".
"""
_BY_ERROR_CODE = {
    "context_length_exceeded": "too large",
    "prompt_truncated": "prompt cut",
    "plan_failed": "plan failed",
}


def outgrew(run: Run, context_window: int) -> str | None:
    """Say so if a prompt was too long. A real model says that itself; the scripted one does not."""
    latest = run.exchanges[-1].usage.input_tokens if run.exchanges else 0
    if latest > context_window and run.simulated:
        return f"{latest:,} tokens do not fit a context window of {context_window:,}."
    return None


def ending(
    task: Task, run: Run, stop: RunError | RunInterrupted | None, context_window: int, capped: bool
) -> tuple[str, str]:
    """Return the `ended` column, and what went wrong if anything did."""
    without_program = run.mode == "programmatic" and not run.programs
    if isinstance(stop, RunInterrupted):
        return "interrupted", "interrupted"
    if too_large := outgrew(run, context_window):
        return "too large", too_large
    if run.no_plan:
        return "no plan", "No plan matches: a Plan's question must be the task's, word for word."
    if any(exchange.plan_failed for exchange in run.exchanges):
        return _fault_of_the_plan(task, run)
    if run.refusal is not None:
        return "refused", f"refusal: {run.refusal}"
    if stop is None:
        if run.mode == "plain" and any(len(exchange.calls) > 1 for exchange in run.exchanges):
            return "not plain", "The endpoint ignored parallel_tool_calls=False."
        return "no program" if without_program else "answered", ""

    message = f"{stop.cause}: {stop}"
    if stop.cause == "budget" and capped:
        return "capped", message
    if stop.code in _BY_ERROR_CODE:
        return _BY_ERROR_CODE[stop.code], str(stop)
    if stop.cause == "needs approval" and stop.call:
        advice = "Give the tool an example=, and that will answer the call."
        return "would write", f"{stop.call.name} writes, so compare never runs it. {advice}"
    if stop.cause == "service" or (run.exchanges and run.exchanges[-1].status == "failed"):
        return "service error", message
    if stop.cause == "caller" and without_program:
        return "no program", message
    return "failed", message


def _fault_of_the_plan(task: Task, run: Run) -> tuple[str, str]:
    for tool in task.tools:
        kept_from_programs = tool.writes and "programmatic" not in tool.allowed_callers
        if kept_from_programs and f"tools.{tool.name}(" in "".join(run.programs):
            advice = "Make that step of the plan a DirectCall, as lesson 10 shows."
            return "would write", f"{tool.name} writes, so a program cannot call it. {advice}"
    return "plan failed", run.answer or run.refusal or ""


def graded(task: Task, answer: str | None, ended: str, error: str) -> dict[str, Any]:
    """Return the columns `ended`, `correct`, `error` and `answer`. Ungraded is None."""
    correct: bool | None = False
    if answer is not None and ended in ("answered", "no program", "not plain"):
        try:
            correct = bool(task.check(answer)) if task.check else None
        except Exception as fault:  # the run is paid for, so a faulty check must not lose it
            ended, error = "check failed", f"check: {type(fault).__name__}: {fault}"
        if not (correct or error) and isinstance(task.check, Check):
            error = f"wrong: {task.check.why_not(answer)}"
    return {
        "ended": ended,
        "correct": correct,
        "error": printable(error),
        "answer": printable(answer or ""),
    }


def figures(
    task: Task, run: Run, seconds: float, prices: Prices, timing: Timing, bills_writes: bool
) -> dict[str, Any]:
    """Return the columns of counts, cost and seconds, and where they come from."""
    as_run = Transcript.of(run, writes=[tool.name for tool in task.tools if tool.writes])
    # A model batches what it can, whether or not a plan's author thought of `Promise.all`.
    transcript = as_run.in_parallel() if run.simulated and run.mode == "parallel" else as_run
    turns_saved = len(as_run.turns) - len(transcript.turns)
    if run.simulated:
        usage, took = transcript.usage(), transcript.estimate(prices, timing, run.policy.threads)
    else:
        usage = _with_a_cold_cache(run, bills_writes)
        cost = nan if run.usage_missing else prices.cost(usage)
        took = dict.fromkeys(("cost", "cost_low", "cost_high"), cost)
        seconds = seconds if run.requests else 0.0
        took |= dict.fromkeys(("seconds", "seconds_low", "seconds_high"), seconds)
    lengths = [turn.wrote for turn in transcript.programs]
    longer = transcript.with_longer_programs(LONG_PROGRAM)  # later turns read it again
    for_longer = prices.cost(longer.usage()) - prices.cost(transcript.usage())
    return {
        **vars(usage),
        **took,
        "requests": run.requests - turns_saved,
        "model_turns": run.model_turns - turns_saved,
        "tool_calls": sum(call.status != "not run" for call in run.calls),
        "bytes_read": run.bytes_read,
        "program_tokens": round(sum(lengths) / len(lengths)) if lengths else 0,
        "cost_per_program_token": for_longer / LONG_PROGRAM,
        "cold_start_cost": transcript.cold_start_cost(prices, usage.cache_write_tokens > 0),
        "figures": _source_of_figures(run),
        "prices": prices.label,
        "rates": str(prices),
    }


def _source_of_figures(run: Run) -> str:
    if run.simulated:
        return "estimated"
    if run.local_runtime:
        return "local runtime"
    return "measured" if run.requests else "none"


def _with_a_cold_cache(run: Run, bills_writes: bool) -> Usage:
    """Return the run's usage without cache hits that another run must have paid for.

    Each run has its own `prompt_cache_key`, but not every endpoint keeps the keys apart.
    """
    from ..simulator.tokens import cache_use

    borrowed, previous = 0, Usage()
    for turn in (exchange.usage for exchange in run.exchanges if exchange.usage.input_tokens):
        if turn.cached_tokens > previous.input_tokens + previous.output_tokens:
            own, _ = cache_use(turn.input_tokens, previous.input_tokens)
            borrowed += turn.cached_tokens - own
        previous = turn
    usage = run.usage
    return replace(
        usage,
        cached_tokens=usage.cached_tokens - borrowed,
        cache_write_tokens=usage.cache_write_tokens + (borrowed if bills_writes else 0),
    )
