"""Run the calls that were permitted, see a write through to its end, and log each call."""

import atexit
import contextvars
import inspect
import json
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from ..tools.functions import innermost
from ..tools.tool import AnyTool
from .marks import mark_as_started
from .policy import Policy
from .trace import Call, Run, RunError, refuse


@dataclass(eq=False)
class Job:
    """One attempt at a call. The last four fields are for a job with a thread of its own."""

    run: Run
    call: Call
    tool: AnyTool
    arguments: dict[str, Any]
    user: object
    thread: threading.Thread | None = None
    ended: Future[None] = field(default_factory=Future)
    """Can be cancelled until the function starts."""
    clock_started: float = 0.0
    failure: BaseException | None = None

    @property
    def starts_at_most_once(self) -> bool:
        return self.tool.writes and not self.tool.idempotent

    @property
    def is_worth_waiting_for(self) -> bool:
        """Whether its thread is at work (in a forked child, none is), and is not a hung read."""
        is_going = self.thread is not None and self.thread.is_alive() and not self.ended.done()
        return is_going and (self.tool.writes or self.call.status != "timed out")

    def protection(self) -> AbstractContextManager[None]:
        return undisturbed(self.tool, self.run.policy) if self.tool.writes else nullcontext()


# Running a call.


def run_here(job: Job) -> None:
    job.run.in_progress.jobs[job.call.call_id] = job
    with job.protection():
        _call_and_record(job)


def _call_and_record(job: Job) -> None:
    run, call = job.run, job.call
    if job.starts_at_most_once:
        mark_as_started(run, call)
    with run.in_progress.recording:
        if call.output is not None:
            return  # an earlier attempt's result came in at the last moment
        call.status, call.error = "running", None
    started = time.perf_counter()
    outcome: dict[str, Any] = {"status": "failed", "error": f"{call.name} was interrupted."}
    try:
        outcome = {"status": "done", "error": None, "output": result_of(job)}
    except RunError as error:
        outcome |= {"error": str(error), "error_quote": error.quote}
        # A program would take an error for data, and a model would try a failed write again.
        if not run.policy.show_errors or call.in_program or job.tool.writes:
            raise
        outcome["output"] = as_error_output(error.message)  # its quote may hold a secret
    finally:
        outcome["seconds"] = time.perf_counter() - started
        with run.in_progress.recording:
            # A later attempt, or a result that was supplied by hand, has the last word.
            if run.in_progress.jobs[call.call_id] is job and call.output is None:
                vars(call).update(outcome)
        if job.tool.writes:  # logged here, since a write may end after its run has stopped
            run.in_progress.unlogged.discard(call.call_id)
            audit(replace(call, **outcome), job.tool)


def result_of(job: Job) -> str:
    """Call the function in this thread, and return its result as JSON or raise RunError."""
    try:
        result = job.tool.invoke(job.arguments, job.user)
    except BaseException as error:  # sys.exit() in a tool is a failure like any other
        if isinstance(error, KeyboardInterrupt) and job.thread is None:
            raise
        message = f"{job.tool.name} raised {type(error).__name__}"
        raise RunError("tool", message, job.run, job.call, quote=str(error)) from error
    try:
        return job.tool.signature.serialise(result, job.call.origin)
    except Exception as error:
        message = f"{job.tool.name} returned a result that cannot be sent"
        raise RunError("tool", message, job.run, job.call, quote=str(error)) from error


def as_error_output(words: str) -> str:
    return json.dumps({"error": words})


# The audit log.

audit_log = logging.getLogger("ptclab.audit")


def log_once(run: Run, calls: list[Call], tools: dict[str, AnyTool]) -> None:
    for call in calls:
        if call.call_id in run.in_progress.unlogged:
            run.in_progress.unlogged.discard(call.call_id)
            audit(call, tools.get(call.name))


def audit(call: Call, tool: AnyTool | None) -> None:
    """Log one line of JSON. Error texts and unknown names stay out, since they can quote values."""
    if not audit_log.isEnabledFor(logging.INFO):
        return
    entry: dict[str, object] = {
        "tool": tool.name if tool else "(unknown)",
        "caller": call.origin,
        "decision": call.decision,
        "outcome": call.status,
        "seconds": round(call.seconds, 3),
    }
    if tool and tool.safe_to_log:
        checked = call.decision in ("allowed", "approved", "denied", "declined", "needs approval")
        if checked and (arguments := _safe_fields(call.arguments, tool)):
            entry["arguments"] = arguments
        if call.status == "done" and (result := _safe_fields(call.output, tool)):
            entry["result"] = result
    audit_log.info("%s", json.dumps(entry), extra={"audit": entry, "call_id": call.call_id})


def _safe_fields(text: str | None, tool: AnyTool) -> dict[str, object]:
    values = json.loads(text) if text and text.strip() else None
    if not isinstance(values, dict):
        return {}
    return {name: values[name] for name in tool.safe_to_log if name in values}


# Threads, for `threads=` and `tool_timeout=` only. A thread cannot be killed, so a call that
# times out goes on, and records its result later.

POLL_SECONDS = 0.05  # a longer wait would hold up an interrupt on Windows


def run_in_threads(jobs: list[Job], policy: Policy) -> None:
    """Keep up to `threads` jobs going. After a failure start no more, and raise the first."""
    running: list[Job] = []
    try:
        for job in jobs:
            ended = _wait_until_fewer_than(max(policy.threads, 1), running)
            if any(each.failure for each in ended):
                break
            running.append(job)
            _start(job)
        _wait_until_fewer_than(1, running)
    except BaseException:
        # After an interrupt, start nothing. Wait for a write, or its database might be closed.
        for job in running:
            job.ended.cancel()
            if job.tool.writes and job.is_worth_waiting_for:
                policy.on_wait(f"Waiting for {job.call.name} to finish writing.")
                _wait_until_fewer_than(1, [job])
        raise
    for job in jobs:
        if job.failure:
            raise job.failure


def _start(job: Job) -> None:
    job.clock_started = time.monotonic()
    if job.thread is None:  # or it was started before the run stopped
        job.run.in_progress.jobs[job.call.call_id] = job
        work = partial(contextvars.copy_context().run, _work, job)
        # Python waits for a write before it exits, but not for a read, which may hang for ever.
        job.thread = threading.Thread(target=work, daemon=not job.tool.writes)
        job.thread.start()


def _work(job: Job) -> None:
    with job.protection():
        if job.ended.set_running_or_notify_cancel():
            job.clock_started = time.monotonic()
            try:
                _call_and_record(job)
            except BaseException as error:
                job.ended.set_exception(error)
            else:
                job.ended.set_result(None)


def _wait_until_fewer_than(number: int, running: list[Job]) -> list[Job]:
    """Take jobs out of `running` as they end or time out, and return those."""
    ended = []
    while len(running) >= number:
        done, _ = wait([job.ended for job in running], POLL_SECONDS, FIRST_COMPLETED)
        for job in list(running):
            job.failure = job.ended.exception() if job.ended in done else _time_out(job)
            if job.failure or job.ended in done:
                running.remove(job)
                ended.append(job)
    return ended


def _time_out(job: Job) -> RunError | None:
    """If the job's time is up, note that on its call and return the error."""
    run, call, waited = job.run, job.call, time.monotonic() - job.clock_started
    if run.policy.tool_timeout is None or waited <= run.policy.tool_timeout:
        return None
    if job.tool.writes and job.ended.cancel():
        message = f"{call.name} was not started: another call of it is still running."
        return refuse(run, call, "timeout", message)
    with run.in_progress.recording:
        if call.status not in ("running", "timed out"):
            return None  # it is just starting or just ending
        message = f"{call.name} gave no result within tool_timeout={run.policy.tool_timeout:g} s."
        call.status, call.error, call.seconds = "timed out", message, waited
    return RunError("timeout", message, run, call)


# A write runs alone, and once it has started it is allowed to end.

_locks: "WeakValueDictionary[Callable[..., Any], threading.RLock]" = WeakValueDictionary()
_adding_a_lock = threading.Lock()


@contextmanager
def undisturbed(tool: AnyTool, policy: Policy) -> Iterator[None]:
    """Wait for other calls of this function to end, and then hold back the first interrupt."""
    held = []
    usual = _signal_handlers()

    def hold_back(number: int, _: object) -> None:
        held.append(number)
        signal.signal(number, usual[number])  # so that a second one ends a write that hangs
        with suppress(Exception):  # it would be raised inside the write
            policy.on_wait(f"Waiting for {tool.name} to finish writing.")

    with _lock_of(tool):
        for number in usual:
            signal.signal(number, hold_back)
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)
            for number in held:
                usual[number](number, None)


def _signal_handlers() -> dict[int, Callable[..., Any]]:
    """Return the handlers that could cut a write in half. Python runs them in the main thread."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    return {number: handler for number, handler in handlers.items() if callable(handler)}


def _lock_of(tool: AnyTool) -> "threading.RLock":
    """Return the one lock of the function behind a tool, however it is wrapped or copied."""
    function = innermost(tool.function)
    # A callable object may have no hash, but its bound method always has one.
    key = function if inspect.isroutine(function) else function.__call__
    with _adding_a_lock:
        return _locks.setdefault(key, threading.RLock())


@atexit.register
def _wait_for_writes_in_daemon_threads() -> None:
    for lock in list(_locks.values()):
        lock.acquire()


def _forget_the_parents_locks() -> None:
    """A forked child has none of the threads that would release them."""
    global _adding_a_lock
    _adding_a_lock = threading.Lock()
    _locks.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_locks)
