"""Repeat a run's calls on today's tools, with no model, as a regression test."""

import json
from collections.abc import Sequence
from dataclasses import replace

from ..tools.record import AnyTool
from ..tools.toolset import by_name
from ..tools.values import differences
from .calls import checked_arguments
from .jobs import result_of
from .trace import Run, RunError


class Divergence(AssertionError):
    """Today's tools no longer do what they did in a saved run."""


def replay(
    run: Run, tools: Sequence[AnyTool], *, user: object = None, run_writes: bool = False
) -> str:
    """Repeat a run's finished calls, with no model, and raise at the first that differs.

    A writing tool only has its arguments checked, unless `run_writes` is set.
    """
    named = by_name(tools)
    # A result that was supplied by hand never came from a tool, and may stand for a declined write.
    finished = [
        (request, call)
        for request, exchange in enumerate(run.exchanges, 1)
        for call in exchange.calls
        if call.status == "done" and call.decision != "supplied"
    ]
    if not finished:
        raise ValueError("This run has no finished call, so replaying it would test nothing.")
    skipped = 0
    for number, (request, call) in enumerate(finished, 1):
        where = f"Request {request}, call {number}, {call.name}({call.arguments[:200]})"
        copy = replace(call)  # a refusal is noted on the call
        try:
            arguments = checked_arguments(run, copy, named, user)
            if named[call.name].writes and not run_writes:
                skipped += 1
                continue
            output = result_of(run, copy, named[call.name], arguments, user)
        except RunError as error:
            raise Divergence(f"{where}: {error}") from error.__cause__
        now, was = json.loads(output), json.loads(call.output or "null")
        if change := next(differences(now, was, "result"), None):
            raise Divergence(f"{where}: {change}")
    return f"Calls that gave the same result: {len(finished) - skipped}. Writes not run: {skipped}."
