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
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from ..tools.functions import innermost
from ..tools.tool import AnyTool
from .marks import mark_as_started
from .policy import Policy
from .trace import Call, Run, RunError, refuse

POLL_SECONDS = 0.05  # a longer wait would hold up an interrupt on Windows
audit_log = logging.getLogger("ptclab.audit")

_write_locks: "WeakValueDictionary[Callable[..., Any], threading.RLock]" = WeakValueDictionary()
_lock = threading.Lock()
"""Guards `_write_locks`, and the fields of a call that is running."""


@dataclass(eq=False)
class Job:
    """One attempt at a call."""

    run: Run
    call: Call
    tool: AnyTool
    arguments: dict[str, Any]
    ended: Future[None] = field(default_factory=Future)
    """Can be cancelled until the function starts. It holds the failure, if there was one."""
    thread: threading.Thread | None = None
    clock_started: float = 0.0
    logged: bool = False

    @property
    def is_going(self) -> bool:
        """Whether its thread is still at work. In a forked child, no thread of the parent is."""
        return self.thread is not None and self.thread.is_alive() and not self.ended.done()

    @property
    def starts_at_most_once(self) -> bool:
        return self.tool.writes and not self.tool.idempotent

    def may_show_failure(self, failure: RunError) -> bool:
        """A program would take an error for data, and a model would try a failed write again."""
        is_a_direct_read = not self.call.in_program and not self.tool.writes
        return self.run.policy.show_errors and is_a_direct_read and failure.cause == "tool"


def run_together(jobs: list[Job], policy: Policy) -> list[tuple[Job, RunError]]:
    """Run the jobs and log them. Return those that failed, in call order."""
    waiting = deque(jobs)
    running: list[Job] = []
    failures: dict[Job, RunError] = {}
    try:
        while waiting or running:
            while waiting and len(running) < max(policy.threads, 1):
                running.append(waiting.popleft())
                _start(running[-1], policy)
            wait([job.ended for job in running], POLL_SECONDS, FIRST_COMPLETED)
            for job in list(running):
                try:
                    if _has_ended(job, policy.tool_timeout):
                        running.remove(job)
                except RunError as failure:
                    running.remove(job)
                    failures[job] = failure
                    if not job.may_show_failure(failure):
                        waiting.clear()  # the run is about to stop
    except BaseException:
        _wind_down(running, policy)
        raise
    finally:
        for job in jobs:
            if not job.logged:
                audit(job.call, job.tool)
    return [(job, failures[job]) for job in jobs if job in failures]


def _start(job: Job, policy: Policy) -> None:
    job.clock_started = time.monotonic()
    if job.thread:
        return  # it was started before the run stopped
    job.run.in_progress.jobs[job.call.call_id] = job
    if policy.uses_threads:
        # Python waits for a write before it exits, but not for a read, which may hang for ever.
        work = partial(contextvars.copy_context().run, _work, job)
        job.thread = threading.Thread(target=work, daemon=not job.tool.writes)
        job.thread.start()
    else:
        _work(job)


def _has_ended(job: Job, limit: float | None) -> bool:
    """Say whether the job has succeeded yet. Raise if it has failed, or its time is up."""
    if job.ended.done():
        job.ended.result()
        return True
    call, waited = job.call, time.monotonic() - job.clock_started
    if limit is None or waited <= limit:
        return False
    if job.tool.writes and job.ended.cancel():
        message = f"{call.name} was not started: another call of it is still running."
        raise refuse(job.run, call, "timeout", message)
    with _lock:
        if call.status not in ("running", "timed out"):
            return False  # it is just starting or just ending
        message = f"{call.name} gave no result within tool_timeout={limit:g} s."
        call.status, call.error, call.seconds = "timed out", message, waited
    raise RunError("timeout", message, job.run, call)


def _work(job: Job) -> None:
    # The thread that takes the lock releases it, so no interrupt can come between the two.
    lock = _write_lock(job.tool) if job.tool.writes else nullcontext()
    with lock, _first_signal_held_back(job):
        if job.ended.set_running_or_notify_cancel():
            try:
                _call_and_record(job)
            except BaseException as error:
                job.ended.set_exception(error)
            else:
                job.ended.set_result(None)


def _call_and_record(job: Job) -> None:
    call = job.call
    if job.starts_at_most_once:
        mark_as_started(job.run, call)
    job.clock_started, started = time.monotonic(), time.perf_counter()
    with _lock:
        if call.output is not None:
            return  # an earlier attempt's result came in at the last moment
        call.status, call.error = "running", None
    outcome: dict[str, Any] = {"status": "failed", "error": f"{call.name} was interrupted."}
    try:
        output = result_of(job.run, call, job.tool, job.arguments, job.run.policy.user)
        outcome = {"status": "done", "error": None, "output": output}
    except RunError as error:
        outcome |= {"error": str(error), "error_quote": error.quote}
        raise
    finally:
        outcome["seconds"] = time.perf_counter() - started
        with _lock:
            # A later attempt, or a result that was supplied by hand, has the last word.
            if job.run.in_progress.jobs[call.call_id] is job and call.output is None:
                vars(call).update(outcome)
        if job.tool.writes:  # logged here, since a write may end after its run has stopped
            job.logged = True
            audit(replace(call, **outcome), job.tool)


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
    numbers = (signal.SIGINT, signal.SIGTERM) if job.tool.writes and _in_main_thread() else ()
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


def _wind_down(jobs: list[Job], policy: Policy) -> None:
    """After an interrupt, start nothing. Wait for a write, or its database might be closed."""
    for job in jobs:
        job.ended.cancel()
    for job in jobs:
        if job.tool.writes and job.is_going:
            policy.on_wait(f"Waiting for {job.call.name} to finish writing.")
            with suppress(RunError):
                while not _has_ended(job, policy.tool_timeout):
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
