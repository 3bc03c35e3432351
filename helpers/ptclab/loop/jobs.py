"""Run the calls that were permitted, see a write through to its end, and log each call.

Calls run in the caller's thread, unless `threads=` or `tool_timeout=` gives them threads of their
own. A thread cannot be killed, so a call that times out goes on, and records its result later.
"""

import atexit
import contextvars
import inspect
import json
import logging
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakValueDictionary

from ..tools.record import AnyTool
from ..tools.signature import innermost
from .marks import mark_as_started
from .policy import Policy
from .trace import Call, Run, RunError, refuse

POLL_SECONDS = 0.05  # a longer wait would hold up an interrupt on Windows
audit_log = logging.getLogger("ptclab.audit")

_write_locks: "WeakValueDictionary[Callable[..., Any], threading.RLock]" = WeakValueDictionary()
_lock = threading.Lock()
"""Guards `_write_locks`, each run's table of jobs, and the fields of a call that is running."""


@dataclass(eq=False)
class Job:
    """One attempt at a call."""

    run: Run
    call: Call
    tool: AnyTool
    arguments: dict[str, Any]
    ended: Future[RunError | None] = field(default_factory=Future)
    """Can be cancelled until the function starts. Its result is the failure, if there was one."""
    process_id: int = field(default_factory=os.getpid)
    clock_started: float = 0.0
    logged: bool = False

    @property
    def starts_at_most_once(self) -> bool:
        return self.tool.writes and not self.tool.idempotent

    def may_show_failure(self, failure: RunError) -> bool:
        """A program would take an error for data, and a model would try a failed write again."""
        is_a_direct_read = not self.call.in_program and not self.tool.writes
        return self.run.policy.show_errors and is_a_direct_read and failure.cause == "tool"


def unfinished_job(run: Run, call: Call) -> Job | None:
    """Return the attempt at this call that was still going when its run stopped."""
    job: Job | None = run.in_progress.jobs.get(call.call_id)
    # A forked child has none of the threads that would end its parent's jobs.
    return job if job and job.process_id == os.getpid() and not job.ended.done() else None


def run_together(jobs: list[Job], policy: Policy) -> list[tuple[Job, RunError]]:
    """Run the jobs and log them. Return those that failed, in call order."""
    try:
        failures = _start_and_wait(jobs, policy)
    except BaseException:
        for job in jobs:
            job.ended.cancel()  # those that have not started
        _wait_for_writes(jobs, policy)
        raise
    finally:
        for job in jobs:
            if not job.logged:
                audit(job.call, job.tool)
    return [(job, failures[job]) for job in jobs if job in failures]


def _start_and_wait(jobs: list[Job], policy: Policy) -> dict[Job, RunError]:
    waiting = deque(jobs)
    running: list[Job] = []
    failures: dict[Job, RunError] = {}
    while waiting or running:
        while waiting and len(running) < max(policy.threads, 1):
            running.append(waiting.popleft())
            _start(running[-1], policy)
        wait([job.ended for job in running], POLL_SECONDS, FIRST_COMPLETED)
        for job in list(running):
            if job.ended.done():
                failure = job.ended.result()
            elif (failure := _give_up_if_late(job, policy.tool_timeout)) is None:
                continue  # it still has time
            running.remove(job)
            if failure:
                failures[job] = failure
                if not job.may_show_failure(failure):
                    waiting.clear()  # the run is about to stop
    return failures


def _start(job: Job, policy: Policy) -> None:
    already_started = job.clock_started > 0
    job.clock_started = time.monotonic()
    if already_started:
        return
    with _lock:
        job.run.in_progress.jobs[job.call.call_id] = job
    if policy.uses_threads:
        # Python waits for a write before it exits, but not for a read, which may hang for ever.
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[_work, job], daemon=not job.tool.writes).start()
    else:
        _work(job)


def _give_up_if_late(job: Job, limit: float | None) -> RunError | None:
    call, waited = job.call, time.monotonic() - job.clock_started
    if limit is None or waited <= limit:
        return None
    if job.tool.writes and job.ended.cancel():
        message = f"{call.name} was not started: another call of it is still running."
        return refuse(job.run, call, "timeout", message)
    with _lock:
        if call.status not in ("running", "timed out"):
            return None  # it is just starting or just ending
        message = f"{call.name} gave no result within tool_timeout={limit:g} s."
        call.status, call.error, call.seconds = "timed out", message, waited
    return RunError("timeout", message, job.run, call)


def _work(job: Job) -> None:
    if not job.tool.writes:
        _attempt(job)
        return
    # The thread that takes the lock releases it, so no interrupt can come between the two.
    lock = _write_lock(job.tool)
    with lock, _first_signal_held_back(job):
        _attempt(job)


def _attempt(job: Job) -> None:
    if not job.ended.set_running_or_notify_cancel():
        return
    failure = None
    try:
        if job.starts_at_most_once:
            mark_as_started(job.run, job.call)
        _call_and_record(job)
    except RunError as error:
        failure = error
    except BaseException as error:
        failure = RunError("tool", f"Running {job.call.name} was cut short", job.run, job.call)
        failure.__cause__ = error
        raise
    finally:
        with _lock:
            if _is_the_latest(job):
                del job.run.in_progress.jobs[job.call.call_id]
        job.ended.set_result(failure)


def _call_and_record(job: Job) -> None:
    call = job.call
    job.clock_started, started = time.monotonic(), time.perf_counter()
    with _lock:
        if call.output is not None:
            return  # an earlier attempt's result came in at the last moment
        call.status, call.error = "running", None
    try:
        output = result_of(job.run, call, job.tool, job.arguments, job.run.policy.user)
    except RunError as error:
        _record(job, started, status="failed", error=str(error), error_quote=error.quote)
        raise
    except KeyboardInterrupt:
        _record(job, started, status="failed", error=f"{call.name} was interrupted.")
        raise
    _record(job, started, status="done", error=None, output=output)


def result_of(run: Run, call: Call, tool: AnyTool, arguments: dict[str, Any], user: object) -> str:
    """Call the function in this thread, and return its result as JSON or raise RunError."""
    try:
        result = tool.invoke(arguments, user)
    except BaseException as error:  # sys.exit() in a tool is a failure like any other
        if isinstance(error, KeyboardInterrupt) and _in_main_thread():
            raise
        message = f"{tool.name} raised {type(error).__name__}"
        raise RunError("tool", message, run, call, quote=str(error)) from error
    try:
        return tool.signature.serialise(result, call.origin)
    except Exception as error:
        message = f"{tool.name} returned a result that cannot be sent"
        raise RunError("tool", message, run, call, quote=str(error)) from error


def _record(job: Job, started: float, **outcome: Any) -> None:
    outcome["seconds"] = time.perf_counter() - started
    with _lock:
        # A later attempt, or a result that was supplied by hand, has the last word.
        if _is_the_latest(job) and job.call.output is None:
            vars(job.call).update(outcome)
    if job.tool.writes:
        job.logged = True
        audit(replace(job.call, **outcome), job.tool)


def _is_the_latest(job: Job) -> bool:
    return job.run.in_progress.jobs.get(job.call.call_id) is job


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


# A write runs alone, and once it has started it is allowed to end.


def _write_lock(tool: AnyTool) -> "threading.RLock":
    """Return the one lock of the function behind a tool, however it is wrapped or copied."""
    function = innermost(tool.function)
    # A callable object may have no hash, but its bound method always has one.
    key = function if inspect.isroutine(function) else function.__call__
    with _lock:
        return _write_locks.setdefault(key, threading.RLock())


@contextmanager
def _first_signal_held_back(job: Job) -> Iterator[None]:
    """Python handles Ctrl+C in the main thread, where it would cut a write in half."""
    numbers = (signal.SIGINT, signal.SIGTERM) if _in_main_thread() else ()
    usual = {n: handler for n in map(int, numbers) if callable(handler := signal.getsignal(n))}
    held = []

    def hold_back(number: int, _: object) -> None:
        held.append(number)
        signal.signal(number, usual[number])  # so that a second one ends a write that hangs
        with suppress(Exception):  # it would be raised inside the write
            job.run.policy.on_wait(f"Waiting for {job.call.name} to finish writing.")

    for number in usual:
        signal.signal(number, hold_back)
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    for number in held:
        usual[number](number, None)


def _wait_for_writes(jobs: list[Job], policy: Policy) -> None:
    """Hold an interrupt back, or it would close what a write's thread is using: a database."""
    for job in jobs:
        if job.tool.writes and job.ended.running():
            policy.on_wait(f"Waiting for {job.call.name} to finish writing.")
            while job.ended.running() and not _give_up_if_late(job, policy.tool_timeout):
                wait([job.ended], POLL_SECONDS)


@atexit.register
def _wait_for_writes_in_daemon_threads() -> None:
    for lock in list(_write_locks.values()):
        lock.acquire()


def _forget_the_parents_locks() -> None:
    """A forked child has none of the threads that would release them."""
    global _lock
    _lock = threading.Lock()
    _write_locks.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_locks)


# The audit log.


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
