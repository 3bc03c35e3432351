"""Turn a run into a row of a comparison: how it ended, its grade and its figures."""

from dataclasses import dataclass, replace
from enum import StrEnum
from math import nan
from typing import Any

from ..estimates import (
    SMALLEST_CACHED_PROMPT,
    Footprint,
    Prices,
    Timing,
    cold_start_cost,
    cost_per_program_token,
    estimate,
)
from ..loop.text import printable
from ..loop.trace import Run, RunError, Usage
from .checks import Check
from .task import Task
from .transcript import Transcript

COLUMNS = (
    *("task", "mode", "repeat", "correct", "requests", "model_turns", "tool_calls"),
    *("input_tokens", "cached_tokens", "output_tokens", "bytes_read", "seconds", "cost"),
    *("figures", "prices", "error", "answer", "ended"),
    *("cost_low", "cost_high", "seconds_low", "seconds_high", "cache_write_tokens"),
    *("model", "rates", "context_window", "setup"),
    *("cold_start_cost", "program_tokens", "cost_per_program_token"),
)


class Ended(StrEnum):
    """The values of the `ended` column."""

    ANSWERED = "answered"
    REFUSED = "refused"
    FAILED = "failed"
    TOO_LARGE = "too large"
    NO_PROGRAM = "no program"
    NOT_PLAIN = "not plain"
    NO_PLAN = "no plan"
    PLAN_FAILED = "plan failed"
    WOULD_WRITE = "would write"
    PROMPT_CUT = "prompt cut"
    CAPPED = "capped"
    INTERRUPTED = "interrupted"
    SERVICE_ERROR = "service error"
    CHECK_FAILED = "check failed"


_BY_ERROR_CODE = {
    "context_length_exceeded": Ended.TOO_LARGE,
    "prompt_truncated": Ended.PROMPT_CUT,
    "plan_failed": Ended.PLAN_FAILED,
}


@dataclass(frozen=True)
class Attempt:
    run: Run
    seconds: float
    error: RunError | None = None
    interrupted: bool = False
    capped: bool = False


def outgrew(run: Run, context_window: int) -> str | None:
    """Say so if a prompt was too long. A real model says that itself; the scripted one does not."""
    latest = run.exchanges[-1].usage.input_tokens if run.exchanges else 0
    if latest > context_window and run.simulated:
        return f"{latest:,} tokens do not fit a context window of {context_window:,}."
    return None


def outcome(task: Task, attempt: Attempt, context_window: int) -> dict[str, Any]:
    """Return the columns `ended`, `correct`, `error` and `answer`. Ungraded is None."""
    ended, error = _ending(attempt, context_window)
    answer = attempt.run.answer
    gradable = answer is not None and ended in (Ended.ANSWERED, Ended.NO_PROGRAM, Ended.NOT_PLAIN)
    correct = None if gradable else False
    if gradable and answer is not None and task.check:
        try:
            correct = bool(task.check(answer))
        except Exception as fault:  # the run is paid for, so a faulty check must not lose it
            correct = False
            ended, error = Ended.CHECK_FAILED, f"check: {type(fault).__name__}: {fault}"
        if not (correct or error) and isinstance(task.check, Check):
            error = f"wrong: {task.check.why_not(answer)}"
    return {
        "ended": ended.value,
        "correct": correct,
        "error": printable(error),
        "answer": printable(answer or ""),
    }


def _ending(attempt: Attempt, context_window: int) -> tuple[Ended, str]:
    run, error = attempt.run, attempt.error
    without_program = run.mode == "programmatic" and not run.programs
    if attempt.interrupted:
        return Ended.INTERRUPTED, "interrupted"
    if too_large := outgrew(run, context_window):
        return Ended.TOO_LARGE, too_large
    if run.no_plan:
        return (
            Ended.NO_PLAN,
            "No plan matches: a Plan's question must be the task's, word for word.",
        )
    if run.simulated and (crash := _program_error(run)):
        return Ended.PLAN_FAILED, f"The plan's program failed: {crash}"
    if run.refusal is not None:
        return Ended.REFUSED, f"refusal: {run.refusal}"
    if error is None:
        if run.mode == "plain" and any(len(exchange.calls) > 1 for exchange in run.exchanges):
            return Ended.NOT_PLAIN, "The endpoint ignored parallel_tool_calls=False."
        return (Ended.NO_PROGRAM, "") if without_program else (Ended.ANSWERED, "")

    message = f"{error.cause}: {error}"
    if attempt.capped:
        return Ended.CAPPED, message
    if error.code in _BY_ERROR_CODE:
        return _BY_ERROR_CODE[error.code], str(error)
    if error.cause == "needs approval" and error.call:
        advice = "Give the tool an example=, and that will answer the call."
        return Ended.WOULD_WRITE, f"{error.call.name} writes, so compare never runs it. {advice}"
    if error.cause == "service" or (run.exchanges and run.exchanges[-1].status == "failed"):
        return Ended.SERVICE_ERROR, message
    if error.cause == "caller" and without_program:
        return Ended.NO_PROGRAM, message
    return Ended.FAILED, message


def _program_error(run: Run) -> str | None:
    """Return the error with which the run's last program ended, if it did."""
    outputs = [item for item in run.items if item["type"] == "program_output"]
    return outputs[-1]["result"] if outputs and outputs[-1]["status"] != "completed" else None


def figures(
    task: Task, attempt: Attempt, prices: Prices, timing: Timing, bills_writes: bool
) -> dict[str, Any]:
    """Return the columns of counts, cost and seconds, and where they come from."""
    run = attempt.run
    transcript = Transcript.of(run, writes=[tool.name for tool in task.tools if tool.writes])
    # A model batches what it can, whether or not a plan's author thought of `Promise.all`.
    regrouped = run.simulated and run.mode == "parallel"
    footprint = transcript.in_parallel() if regrouped else transcript.as_logged()
    turns_saved = len(transcript.turns) - len(footprint.steps)
    if run.simulated:
        usage, took = footprint.usage(), estimate(footprint, prices, timing, run.policy.threads)
    else:
        usage = _with_a_cold_cache(run, bills_writes)
        cost = nan if run.usage_missing else prices.cost(usage)
        took = dict.fromkeys(("cost", "cost_low", "cost_high"), cost)
        seconds = attempt.seconds if run.requests else 0.0
        took |= dict.fromkeys(("seconds", "seconds_low", "seconds_high"), seconds)
    prefix = min(footprint.prefix, *footprint.prompts()) if footprint.steps else 0
    return {
        **vars(usage),
        **took,
        **_program_figures(footprint, prices),
        "requests": run.requests - turns_saved,
        "model_turns": run.model_turns - turns_saved,
        "tool_calls": sum(call.status != "not run" for call in run.calls),
        "bytes_read": run.bytes_read,
        "cold_start_cost": cold_start_cost(prefix, prices, usage.cache_write_tokens > 0),
        "figures": _source_of_figures(run),
        "prices": prices.label,
        "rates": str(prices),
    }


def _program_figures(footprint: Footprint, prices: Prices) -> dict[str, float]:
    lengths = [step.wrote for step in footprint.programs]
    return {
        "program_tokens": round(sum(lengths) / len(lengths)) if lengths else 0,
        "cost_per_program_token": cost_per_program_token(footprint, prices),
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
    borrowed, previous = 0, Usage()
    for turn in (exchange.usage for exchange in run.exchanges if exchange.usage.input_tokens):
        if turn.cached_tokens > previous.input_tokens + previous.output_tokens:
            own = previous.input_tokens if previous.input_tokens >= SMALLEST_CACHED_PROMPT else 0
            borrowed += turn.cached_tokens - own
        previous = turn
    usage = run.usage
    return replace(
        usage,
        cached_tokens=usage.cached_tokens - borrowed,
        cache_write_tokens=usage.cache_write_tokens + (borrowed if bills_writes else 0),
    )
