"""Run a program as far as the given tool outputs take it.

The result depends on the arguments alone. Isolates that are already paused at the right place
are kept only to save running the program again from its start.
"""

import hashlib
import itertools
import json
import os
import struct
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from .. import limits
from .brackets import unclosed
from .supervisor import LimitExceeded, Worker, WorkerLost

_SANDBOX_LIMITS = {
    "calls": limits.CALLS,
    "arguments": limits.ARGUMENT_CHARACTERS,
    "text": limits.TEXT_CHARACTERS,
    "heap": limits.HEAP_BYTES,
}


@dataclass(frozen=True)
class Start:
    """What a program's clock shows and what seeds its `Math.random`, each time it is rebuilt."""

    now_ms: int
    seed: int

    def random_state(self) -> tuple[int, ...]:
        """Four 32-bit words. Hashing makes neighbouring seeds give unrelated numbers."""
        return struct.unpack_from("<4I", hashlib.sha256(str(self.seed).encode()).digest())


FIXED_START = Start(now_ms=1_773_662_400_000, seed=0)  # 2026-03-16 12:00 UTC


class Delivery(NamedTuple):
    """One tool output, and whether the program receives it parsed, if it is JSON."""

    text: str
    parse: bool

    def as_json(self) -> str:
        if self.parse:
            with suppress(ValueError, RecursionError):
                return json.dumps(json.loads(self.text), sort_keys=True, allow_nan=False)
        return json.dumps(self.text)


Call = tuple[str, str]
"""A tool's name and its arguments as JSON."""
Supply = Callable[[Sequence[Call]], Sequence[Delivery]]
"""Given a program's calls, returns their outputs in order, as far as they are known."""


@dataclass(frozen=True)
class Progress:
    status: Literal["paused", "completed", "incomplete"]
    calls: tuple[Call, ...] = ()
    """Every call so far, in the order of their creation."""
    result: str = ""
    delivered: int = 0
    isolate: int = 0


class _Program(NamedTuple):
    code: str
    tool_names: tuple[str, ...]
    start: Start
    big_integers: bool

    def command(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "toolNames": self.tool_names,
            "now": self.start.now_ms,
            "randomState": self.start.random_state(),
            "bigIntegers": self.big_integers,
            "limits": _SANDBOX_LIMITS,
        }


class _Cached(NamedTuple):
    """Where a program stood after these outputs. Comparing them is far quicker than hashing."""

    program: _Program
    outputs: list[Delivery]
    characters: int
    progress: Progress

    def is_on_the_way(self, program: _Program, supply: Supply) -> bool:
        if program != self.program:
            return False
        return list(supply(self.progress.calls)[: len(self.outputs)]) == self.outputs


class Runtime:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self.cache: dict[int, _Cached] = {}
        """By isolate, with the least recently used first."""
        self.worker: Worker | None = None
        _RUNTIMES.add(self)

    def advance(
        self,
        code: str,
        tool_names: Sequence[str],
        outputs: Sequence[Delivery] | Supply,
        *,
        start: Start | None = None,
        big_integers: bool = False,
    ) -> Progress:
        """Deliver `outputs` in call order, a whole batch at a time, until they run out.

        With `big_integers`, an integer that a JavaScript number would round arrives as a BigInt,
        and one that has been rounded cannot be passed to a tool.
        """
        if len(code) > limits.CODE_CHARACTERS:
            return _failed(
                f"The program exceeded the limit of {limits.CODE_CHARACTERS} characters."
            )
        program = _Program(code, tuple(sorted(tool_names)), start or FIXED_START, big_integers)
        supply = outputs if callable(outputs) else lambda _: outputs
        with self._lock:
            for _ in range(2):  # a worker that was lost may have been killed from outside
                try:
                    reached = self._advance(program, supply)
                except WorkerLost:
                    self.close()
                    continue
                except LimitExceeded as reason:
                    self.close()
                    return _failed(str(reason))
                except BaseException:  # after an interrupt, a reply may still be in the pipe
                    self.close()
                    raise
                self._keep(reached)
                return reached.progress
            return _failed("The program crashed V8, most likely by running out of memory.")

    def close(self) -> None:
        worker, self.worker = self.worker, None
        self.cache.clear()
        if worker:
            worker.kill()

    def start_afresh_after_fork(self) -> None:
        """The lock may be held by a thread that the child lacks, and the worker is the parent's."""
        self._lock = threading.Lock()
        self.cache.clear()
        worker, self.worker = self.worker, None
        if worker:
            worker.disown()

    def _advance(self, program: _Program, supply: Supply) -> _Cached:
        if self.worker and self.worker.memory() > limits.WORKER_BYTES:
            self.close()
        if self.worker is None:
            with _NO_FORK:
                self.worker = Worker()
        worker = self.worker
        ceiling = worker.memory() + limits.BUFFER_BYTES

        usable = [each for each in self.cache.values() if each.is_on_the_way(program, supply)]
        nearest = max(usable, key=lambda each: len(each.outputs), default=None)
        if nearest:
            del self.cache[nearest.progress.isolate]
        keep = [n for n, other in self.cache.items() if other.progress.status == "paused"]

        def step(before: Progress, command: dict[str, Any]) -> Progress:
            report = worker.ask(command | {"isolate": before.isolate, "keep": keep}, ceiling)
            if message := report.get("syntax_error"):
                left_open = unclosed(program.code)
                report["failure"] = f"SyntaxError: {left_open}" if left_open else message
            return _after(before, report)

        if nearest:
            _, delivered, characters, progress = nearest
        else:
            delivered, characters = [], 0
            progress = step(Progress("paused", isolate=next(self._numbers)), program.command())
        while progress.status == "paused":
            outputs = supply(progress.calls)
            if len(outputs) < len(progress.calls):
                break
            batch = outputs[progress.delivered : len(progress.calls)]
            delivered += batch
            characters += sum(len(output.text) for output in batch)
            progress = step(progress, {"results": f"[{','.join(o.as_json() for o in batch)}]"})
        return _Cached(program, delivered, characters, progress)

    def _keep(self, reached: _Cached) -> None:
        self.cache[reached.progress.isolate] = reached
        while (
            len(self.cache) > limits.CACHED_PROGRAMS
            or sum(each.characters for each in self.cache.values()) > limits.CACHED_CHARACTERS
        ):
            stalest = next(iter(self.cache))
            del self.cache[stalest]


def _after(before: Progress, report: dict[str, Any]) -> Progress:
    now = replace(before, delivered=len(before.calls))
    new_calls = tuple((name, arguments) for name, arguments in report["calls"])
    if report["failure"] is not None:
        reason = report["failure"]
    elif report["ended"] and new_calls:
        reason = (
            f"The program ended without waiting for tools.{new_calls[0][0]}. Is an await missing?"
        )
    elif report["ended"]:
        return replace(now, status="completed", result=_well_formed(report["text"]))
    elif new_calls:
        return replace(now, calls=before.calls + new_calls)
    else:
        reason = "The program awaits a promise that will never settle."
    result = _well_formed(reason + _printed_before(report["text"]))
    return replace(now, status="incomplete", result=result)


def _printed_before(text: str) -> str:
    """The start of what a failed program had printed. It may have been stuck in a loop."""
    start = "\n".join(text[:2000].split("\n")[:10])
    return f"\nIt had printed:\n{start}{'' if start == text else ' …'}" if text else ""


def _well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()  # slicing in JavaScript can halve an emoji


def _failed(reason: str) -> Progress:
    return Progress("incomplete", result=reason)


def _after_fork_in_child() -> None:
    _NO_FORK.release()
    for runtime in _RUNTIMES:
        runtime.start_afresh_after_fork()


_RUNTIMES: weakref.WeakSet[Runtime] = weakref.WeakSet()
_NO_FORK = threading.Lock()
"""Held while a worker starts. A child forked then would keep its pipes open, and not know it."""
if sys.platform != "win32":
    os.register_at_fork(
        before=_NO_FORK.acquire,
        after_in_parent=_NO_FORK.release,
        after_in_child=_after_fork_in_child,
    )

RUNTIME = Runtime()
"""One worker serves every simulator in this process."""
