"""Decide which calls of a response may run: budgets, arguments, authorisation and approval."""

import json
import sys
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from ..common import PROGRAMS
from ..tools.tool import AnyTool
from .jobs import Job, audit, run_together
from .marks import mark_as_settled, require_never_started
from .policy import ProposedCall
from .request import advice_on_programs
from .trace import Call, Run, RunError, refuse


def answer_calls(run: Run, tools: dict[str, AnyTool]) -> None:
    """Give each of the latest response's calls its output, or raise RunError."""
    calls = [call for call in run.latest_calls if call.output is None]
    if not calls:
        return
    unlogged = {call.call_id: call for call in calls}
    try:
        _require_room_for(run, calls)
        jobs = _checked_jobs(run, calls, tools)
        first_wave = max(call.wave for call in run.latest_calls) + 1
        for number, wave in enumerate(_waves(jobs, run.policy.threads), first_wave):
            cleared = list(_cleared(wave))
            for job in cleared:
                job.call.wave = number
                del unlogged[job.call.call_id]  # `run_together` logs these
            for job, failure in run_together(cleared, run.policy):
                if not job.may_show_failure(failure):
                    raise failure
                _show_to_the_model(job.call, failure.message)  # its quote may hold a secret
    finally:
        for call in unlogged.values():
            audit(call, tools.get(call.name))


def _require_room_for(run: Run, calls: list[Call]) -> None:
    try:
        check_budgets(run)
    except RunError:
        for call in calls:
            call.decision = "budget"
        raise


def check_budgets(run: Run) -> None:
    policy = run.policy
    # Any request may turn out to be a model turn, so one must be left before each.
    if run.model_turns >= policy.max_turns:
        message = f"No answer within max_turns={policy.max_turns} model turns."
        raise RunError("budget", message, run, budget="max_turns")
    if (asked := len(run.calls)) > policy.max_calls:
        message = f"{asked} tool calls were asked for, which is over max_calls={policy.max_calls}."
        raise RunError("budget", message, run, budget="max_calls")
    if policy.stop_if is None:
        return
    try:
        reason = policy.stop_if(run)
    except Exception as error:
        message = f"stop_if raised {type(error).__name__}"
        raise RunError("budget", message, run, budget="stop_if", quote=str(error)) from error
    if reason:
        raise RunError("budget", str(reason), run, budget="stop_if")


def _checked_jobs(run: Run, calls: list[Call], tools: dict[str, AnyTool]) -> list[Job]:
    """Check every call before any starts, so that a malformed one stops the run cleanly."""
    jobs = []
    for call in calls:
        try:
            arguments = checked_arguments(run, call, tools, run.policy.user)
        except RunError as error:
            if not _model_can_mend(run, call, error):
                raise
            # A ValueError says what is wrong with the arguments. Another's text may hold a secret.
            is_about_arguments = isinstance(error.__cause__, ValueError)
            _show_to_the_model(call, str(error) if is_about_arguments else error.message)
        else:
            jobs.append(Job(run, call, tools[call.name], arguments))
    return jobs


def checked_arguments(
    run: Run, call: Call, tools: dict[str, AnyTool], user: object
) -> dict[str, Any]:
    """Return the parsed arguments of a call that its tool accepts, or raise RunError."""
    tool = tools.get(call.name)
    if tool is None:
        advice = advice_on_programs(run) if _calls_the_programs_entry(call) else ""
        raise refuse(run, call, "unknown tool", f"Unknown tool {call.name!r}.{advice}")
    if call.origin not in tool.callers(run.mode):
        allowed = " and ".join(tool.callers(run.mode))
        message = (
            f"A {call.origin} call arrived for {call.name}, which allows {allowed} callers only."
        )
        raise refuse(run, call, "caller", message + advice_on_programs(run))
    try:
        arguments = tool.signature.parse(call.arguments, call.origin)
    except ValueError as error:
        message = f"Bad arguments for {call.name}"
        raise refuse(run, call, "arguments", message, quote=str(error)) from error
    except Exception as error:  # a validator of the reader's own may raise anything
        message = f"Bad arguments for {call.name}: a validator raised {type(error).__name__}"
        raise refuse(run, call, "arguments", message, quote=str(error)) from error
    if tool.signature.user_parameters and user is None:
        message = f"{call.name} needs to know your application's user, and no user= was given."
        raise refuse(run, call, "denied", message)
    return arguments


def _calls_the_programs_entry(call: Call) -> bool:
    """An endpoint that knows no programs may offer their entry to the model as a function."""
    return call.name in ("", PROGRAMS["type"])


def _model_can_mend(run: Run, call: Call, error: RunError) -> bool:
    """Whether a malformed call is answered with its error. A program would take that for data."""
    if not run.policy.show_errors or call.in_program or call.status != "not run":
        return False
    if error.cause == "caller" or _calls_the_programs_entry(call):
        return not advice_on_programs(run)  # it cannot mend an endpoint that ignores programs
    return error.cause in ("unknown tool", "arguments")


def _show_to_the_model(call: Call, words: str) -> None:
    call.output = json.dumps({"error": words})


def _waves(jobs: list[Job], threads: int) -> Iterator[list[Job]]:
    """Split the jobs, in order, into groups that may run at the same time."""
    for alone, group in groupby(jobs, key=lambda job: job.tool.writes or threads <= 1):
        if alone:
            for job in group:
                yield [job]
        else:
            yield list(group)


def _cleared(wave: list[Job]) -> Iterator[Job]:
    """Yield each job once it is permitted, or else its earlier attempt that is still running."""
    for job in wave:
        earlier = job.run.in_progress.jobs.get(job.call.call_id)
        if earlier and not earlier.is_going:  # asked first, since it may end at any moment
            earlier = None
        if job.call.output is not None:
            continue  # a late result has just come in
        if earlier and (earlier.tool.writes or job.call.status != "timed out"):
            yield earlier
            continue
        if job.starts_at_most_once:
            require_never_started(job.run, job.call)
        _require_permission(job)
        yield job


def _require_permission(job: Job) -> None:
    run, call = job.run, job.call
    authorize, approve = run.policy.authorize, run.policy.approve
    proposed = ProposedCall(call.call_id, call.name, job.arguments, call.origin)

    def ask(judge: Any, *about: object) -> object:
        try:
            return judge(*about)
        except Exception as error:
            message = f"Checking {call.name} raised {type(error).__name__}"
            raise refuse(run, call, "denied", message, quote=str(error)) from error

    if authorize is not None and not _is_true(ask(authorize, run.policy.user, proposed)):
        raise refuse(run, call, "denied", f"The user is not authorised for this {call.name} call.")
    if not job.tool.writes:
        call.decision = "allowed"
        return
    verdict = None if approve is None else ask(approve, proposed)
    if verdict is None:
        message = f"{call.name} writes and needs approval: pass approve= to run or resume."
        raise refuse(run, call, "needs approval", message)
    if not _is_true(verdict):
        raise refuse(run, call, "declined", f"Approval for {call.name} was declined.")
    call.decision = "approved"


def _is_true(answer: object) -> bool:
    """Only True is a yes: not 1, and not "no". A comparison in pandas gives NumPy's own True."""
    numpy = sys.modules.get("numpy")
    return answer is True or (numpy is not None and answer is numpy.True_)


def supply_results(run: Run, results: Mapping[str, object], tools: dict[str, AnyTool]) -> None:
    """Answer calls with results that the application vouches for."""
    calls = {call.call_id: call for call in run.calls}
    for call_id, result in results.items():
        if call_id not in calls or calls[call_id].name not in tools:
            raise ValueError(f"This run has no call {call_id!r} to any of these tools.")
        call = calls[call_id]
        if call.output is None:
            try:
                call.output = tools[call.name].signature.serialise(result, call.origin)
            except ValueError as error:
                raise ValueError(f"Your result for {call.name} cannot be sent: {error}") from None
            if call.decision == "unknown outcome":
                mark_as_settled(run, call)
            call.status, call.decision, call.error = "done", "supplied", None
            audit(call, tools[call.name])
