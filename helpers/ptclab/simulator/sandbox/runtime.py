"""Run a program as far as the given tool outputs take it.

The result depends on the arguments alone. Isolates that are already paused at the right place
are kept only to save running the program again from its start.
"""

import hashlib
import itertools
import json
import os
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import psutil
from cachetools import FIFOCache

from ...common import Item
from .. import limits
from ..locks import LOCK
from .supervisor import LimitExceeded, Worker

_SANDBOX_LIMITS = {
    "calls": limits.CALLS,
    "arguments": limits.ARGUMENT_CHARACTERS,
    "text": limits.TEXT_CHARACTERS,
    "heap": limits.HEAP_BYTES,
}


class Start(NamedTuple):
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


class Progress(NamedTuple):
    status: Literal["paused", "completed", "incomplete"]
    calls: tuple[Call, ...] = ()
    """Every call so far, in the order of their creation."""
    result: str = ""
    delivered: int = 0
    """How many of those calls have been given their outputs."""


@dataclass
class _Isolate:
    """One of the worker's isolates: its program, what that was given, and where it stands."""

    number: int
    program: Item
    outputs: list[Delivery] = field(default_factory=list)
    progress: Progress = field(default=Progress("paused"))

    def is_on_the_way(self, program: Item, supply: Supply) -> bool:
        if program != self.program:
            return False
        return list(supply(self.progress.calls)[: len(self.outputs)]) == self.outputs

    def size(self) -> int:
        """The smallest size is the one at which the cache holds as many programs as it may."""
        characters = sum(len(output.text) for output in self.outputs)
        return max(characters, limits.CACHED_CHARACTERS // limits.CACHED_PROGRAMS)


class Runtime:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self.cache = FIFOCache[int, _Isolate](limits.CACHED_CHARACTERS, _Isolate.size)
        self.worker: Worker | None = None

    def advance(
        self,
        code: str,
        tool_names: Sequence[str] = (),
        supply: Supply = lambda calls: (),
        *,
        start: Start = FIXED_START,
        big_integers: bool = False,
    ) -> Progress:
        """Deliver the outputs that `supply` gives, a whole batch at a time, until they run out.

        With `big_integers`, an integer that a JavaScript number would round arrives as a BigInt,
        and one that has been rounded cannot be passed to a tool.
        """
        if len(code) > limits.CODE_CHARACTERS:
            reason = f"The program exceeded the limit of {limits.CODE_CHARACTERS} characters."
            return Progress("incomplete", result=reason)
        program = {
            "code": code,
            "toolNames": sorted(tool_names),
            "now": start.now_ms,
            "randomState": start.random_state(),
            "bigIntegers": big_integers,
            "limits": _SANDBOX_LIMITS,
        }
        with self._lock:
            for _ in range(2):  # a worker that was lost may have been killed from outside
                try:
                    return self._advance(program, supply)
                except (EOFError, psutil.Error):
                    self.close()
                except LimitExceeded as exceeded:
                    self.close()
                    return Progress("incomplete", result=str(exceeded))
                except BaseException:  # after an interrupt, a reply may still be in the pipe
                    self.close()
                    raise
        reason = "The program crashed V8, most likely by running out of memory."
        return Progress("incomplete", result=reason)

    def close(self) -> None:
        worker, self.worker = self.worker, None
        self.cache.clear()
        if worker:
            worker.kill()

    def start_afresh_after_fork(self) -> None:
        """The lock may be held by a thread that the child lacks, and the worker is the parent's."""
        self._lock = threading.Lock()
        self.cache = FIFOCache(limits.CACHED_CHARACTERS, _Isolate.size)
        if self.worker:
            self.worker.disown()
        self.worker = None

    def _advance(self, program: Item, supply: Supply) -> Progress:
        if self.worker and self.worker.memory() > limits.WORKER_BYTES:
            self.close()
        with LOCK:  # a child forked while the worker starts would keep its pipes open, unknowing
            worker = self.worker = self.worker or Worker()
        ceiling = worker.memory() + limits.BUFFER_BYTES

        def step(isolate: _Isolate, command: Item) -> None:
            paused = [n for n, other in self.cache.items() if other.progress.status == "paused"]
            report = worker.ask(command | {"isolate": isolate.number, "keep": paused}, ceiling)
            isolate.progress = _progress(isolate.progress.calls, report)

        if usable := [each for each in self.cache.values() if each.is_on_the_way(program, supply)]:
            furthest = max(usable, key=lambda each: len(each.outputs))
            isolate = self.cache.pop(furthest.number)
        else:
            isolate = _Isolate(next(self._numbers), program)
            step(isolate, program)
        while isolate.progress.status == "paused":
            calls = isolate.progress.calls
            if len(outputs := supply(calls)) < len(calls):
                break
            batch = outputs[len(isolate.outputs) : len(calls)]
            isolate.outputs += batch
            step(isolate, {"results": f"[{','.join(output.as_json() for output in batch)}]"})
        with suppress(ValueError):  # what is larger than the whole cache is not kept
            self.cache[isolate.number] = isolate
        return isolate.progress


def _progress(answered: tuple[Call, ...], report: Item) -> Progress:
    """Where a program stands, by the worker's report of what it did after these calls."""
    waiting = tuple((name, arguments) for name, arguments in report["calls"])
    if report["failure"] is not None:
        reason = report["failure"]
    elif report["ended"] and waiting:
        name, _ = waiting[0]
        reason = f"The program ended without waiting for tools.{name}. Is an await missing?"
    elif report["ended"]:
        return Progress("completed", answered, _well_formed(report["text"]), len(answered))
    elif waiting:
        return Progress("paused", answered + waiting, delivered=len(answered))
    else:
        reason = "The program awaits a promise that will never settle."
    if printed := report["text"]:
        start = "\n".join(printed[:2000].split("\n")[:10])  # it may have been stuck in a loop
        reason += f"\nIt had printed:\n{start}{'' if start == printed else ' …'}"
    return Progress("incomplete", answered, _well_formed(reason), len(answered))


def _well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()  # slicing in JavaScript can halve an emoji


RUNTIME = Runtime()
"""One worker serves every simulator in this process."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=RUNTIME.start_afresh_after_fork)
