"""Try one answer on one case, where it can harm nothing and is stopped if it does not end."""

import asyncio
import copy
import inspect
import io
import linecache
import pickle
import re
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import partial
from types import FrameType
from typing import Any, ClassVar, NoReturn
from unittest.mock import patch

import httpx2
from IPython.utils.capture import capture_output

from ..shop import SHOP, Shop
from .exercise import Case, Exercise, Facts, Words, returned, show

# The limits are for one case. Neither is time on the clock, which a busy machine would use up.
CPU_SECONDS = 3
IDLE_SECONDS = 4
TICK = 0.05
LONGEST_SLEEP = 0.005
KEPT_CHARACTERS = 2_000
NOISE = rf" at 0x[0-9a-fA-F]+|{__package__}\.\w+\.|\w+\.<locals>\."
"""What an error's message says of where an object is in memory, or where it was defined."""

Stack = list[tuple[str, int]]
"""The module and line of each call that a thread is in."""

_FRESH_TABLES = pickle.dumps(vars(Shop()))  # loading a pickle is much faster than deepcopy
_real_sleep = time.sleep


@dataclass(frozen=True, repr=False)
class Raised:
    kind: type[BaseException]
    compared_message: str
    text: str = field(compare=False)
    line: str = field(compare=False)

    def __repr__(self) -> str:
        return f"raises {self.text}"


@dataclass
class Trial:
    facts: Facts
    printed: str
    stopped: str
    """Why the answer was stopped, or nothing if it ended by itself."""


class _FirstLines(io.StringIO):
    def write(self, text: str) -> int:
        super().write(text[: max(KEPT_CHARACTERS - self.tell(), 0)])
        return len(text)


def try_answer(exercise: Exercise, answer: object, case: Case, *, trusted: bool = False) -> Trial:
    """A `trusted` answer is the course's own. It runs untraced, which is faster."""
    namespace: dict[str, Any] = getattr(answer, "__globals__", {})
    modules = {"__main__", namespace.get("__name__", "__main__")}

    def is_answers(frame: FrameType) -> bool:
        return frame.f_globals.get("__name__") in modules

    watch, printed = Watch(is_answers), _FirstLines()
    copier = _Copier(is_answers, exercise.raises)
    facts: Facts = {}

    def work() -> None:
        try:
            observed = exercise.observe(answer, **copy.deepcopy(case))
            if inspect.iscoroutine(observed):
                observed = asyncio.run(observed)
            facts.update(copier.plain(observed))
        except BaseException as error:
            facts["result"] = copier.plain(error)

    with ExitStack() as stack:
        for protection in (
            _fresh_shop(),
            redirect_stdout(printed),
            redirect_stderr(_FirstLines()),
            capture_output(stdout=False, stderr=False, display=True),
            patch("builtins.input", _refuse_to_ask),
            patch.object(httpx2.HTTPTransport, "handle_request", _refuse_to_send),
            patch.object(httpx2.AsyncHTTPTransport, "handle_async_request", _refuse_to_send),
        ):
            stack.enter_context(protection)
        # `from time import sleep` has put the function in the learner's namespace as well.
        for names in (namespace, vars(time)):
            if names.get("sleep") is time.sleep:
                stack.callback(names.update, sleep=time.sleep)
                names["sleep"] = watch.sleep
        watch.run(work, limited=not trusted and not isinstance(answer, str))
    return Trial(dict(facts), printed.getvalue(), watch.reason)


def _refuse_to_ask(*_: object) -> NoReturn:
    stop("it called `input`. All that it needs is in its arguments")
    raise SystemExit


def _refuse_to_send(*_: object) -> NoReturn:
    stop("it sent a request over the network. Use the client that your function is given")
    raise SystemExit


@contextmanager
def _fresh_shop() -> Iterator[None]:
    """Fill the shop's tables with fresh rows, and put the learner's rows back afterwards."""
    tables = dict(vars(SHOP))
    fresh = pickle.loads(_FRESH_TABLES)
    theirs = {name: copy.copy(tables[name]) for name in fresh}

    def fill(rows: dict[str, Any]) -> None:
        # In place, because a learner may hold a table under a name of their own.
        vars(SHOP).update(tables)
        for name in rows:
            if isinstance(tables[name], list):
                tables[name][:] = rows[name]
            else:
                tables[name].clear()
                tables[name].update(rows[name])

    try:
        fill(fresh)
        yield
    finally:
        fill(theirs)


@dataclass(frozen=True)
class _Copier:
    """Copies an answer's values, so that none of its code runs when they are compared or shown."""

    is_answers: Callable[[FrameType], bool]
    raises: tuple[type[Exception], ...]

    def plain(self, value: Any) -> Any:
        if isinstance(value, BaseException):
            # A traceback begins where its exception was caught. A raised one was caught here.
            caught = value.__traceback__
            raised = caught and caught.tb_frame.f_globals.get("__package__") == __package__
            return self._raised(value) if raised else returned(value)
        if getattr(value, "shape", None) == ():  # a number or a string from numpy
            value = value.item()
        if isinstance(value, bool):  # Python holds that True == 1, but JSON and `run` do not
            return Words(str(value))
        if isinstance(value, float):  # the last digits depend on the order of the arithmetic
            return round(value, 6)
        if value is None or isinstance(value, str | int | Words):
            return value
        if isinstance(value, Mapping):
            return {self.plain(key): self.plain(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self.plain(each) for each in value]
        if isinstance(value, tuple):
            return tuple(self.plain(each) for each in value)
        if isinstance(value, Set):
            return Words(show({self.plain(each) for each in value}))
        if inspect.iscoroutine(value):
            value.close()
            return Words("a coroutine, from an `async def` that was not awaited")
        return Words(f"an object of type {type(value).__name__}")

    def _raised(self, error: BaseException) -> Raised:
        message = re.sub(NOISE, "", str(error))
        text = f"{type(error).__name__}: {message}" if message else type(error).__name__
        if cause := error.__cause__:  # a library's own message can hide what has to be done
            while cause.__cause__:
                cause = cause.__cause__
            first_line = re.sub(NOISE, "", str(cause)).partition("\n")[0]
            if first_line not in text:
                text += f"\ncaused by {type(cause).__name__}: {first_line}"
        line = self._line_of(error)
        # These two are kinds of RuntimeError, but never the one that a task asks for.
        if not isinstance(error, NotImplementedError | RecursionError):
            for kind in self.raises:
                if isinstance(error, kind):
                    return Raised(kind, "", text, line)
        return Raised(type(error), message, text, line)

    def _line_of(self, error: BaseException) -> str:
        """Quote the last line that ran in the answer's own cell, not in a helper that it called."""
        walk = traceback.walk_tb(error.__traceback__)
        steps = [(frame, number) for frame, number in walk if number and self.is_answers(frame)]
        if not steps:
            return self._line_of(error.__cause__) if error.__cause__ else ""
        cell = steps[0][0].f_code.co_filename
        number = [number for frame, number in steps if frame.f_code.co_filename == cell][-1]
        return quote_line(number, linecache.getline(cell, number))


def quote_line(number: int, source: str) -> str:
    return f"line {number}: {source.strip()}" if source.strip() else f"line {number}"


class Watch:
    """Runs a learner's code in a thread, and stops it if it does not end.

    The caller's thread only watches, so Ctrl+C reaches it whatever the code catches. Signals and
    `fork` are no use here, because Windows has neither SIGALRM nor `fork`.
    """

    current: ClassVar["Watch | None"] = None

    def __init__(self, is_answers: Callable[[FrameType], bool]) -> None:
        self.is_answers = is_answers
        self.reason = ""
        """Why the code had to be stopped, if it had."""
        self._over = False
        self._idle = 0.0

    def run(self, work: Callable[[], None], *, limited: bool) -> None:
        """Do the work. If it is `limited`, trace it and the threads that it starts."""
        thread = threading.Thread(target=work, name="ptclab-grading", daemon=True)
        earlier_trace = threading.gettrace()
        Watch.current = self
        try:
            if limited:
                threading.settrace(_trace_call)
            thread.start()
            self._wait_for(thread, limited)
        finally:
            self._over = True
            if thread.is_alive():
                thread.join(1)  # one that is blocked uses no CPU, and is stopped when it wakes
            threading.settrace(earlier_trace)
            Watch.current = None

    def stop(self, reason: str) -> None:
        self.reason = self.reason or reason
        self._over = True

    def sleep(self, seconds: float) -> None:
        """Stand in for `time.sleep`, so that an answer that waits between tries is marked fast."""
        if self.is_answers(sys._getframe(1)) and not self._over:
            seconds = min(seconds, LONGEST_SLEEP)
            self._idle += seconds
        _real_sleep(seconds)

    def _wait_for(self, thread: threading.Thread, limited: bool) -> None:
        busy = 0.0
        while thread.is_alive() and not self.reason:
            cpu_before, stack_before = time.process_time(), _stack(thread)
            thread.join(TICK)
            cpu, stack = time.process_time() - cpu_before, _stack(thread)
            # A first import is slow, but it ends.
            if not limited or _inside("importlib.", stack):
                continue
            busy += cpu
            # The simulator waits for V8, which is another process and has limits of its own.
            if (
                stack == stack_before
                and cpu < TICK / 10
                and not _inside("ptclab.simulator.", stack)
            ):
                self._idle += TICK
            if busy > CPU_SECONDS or self._idle > IDLE_SECONDS:
                self.stop("it went on for seconds, as a loop or a wait that never ends does")

    def trace_step(self, frame: FrameType, event: str, argument: object) -> None:
        if self._over and event in ("line", "opcode"):
            # Python drops a trace function that raises, so a bare `except:` could carry on
            # unwatched. Tracing again as it is dropped makes the handler's first line raise too.
            frame.f_trace = doomed = partial(self.trace_step)
            weakref.finalize(doomed, self._trace_again, frame)
            del doomed
            raise SystemExit  # which ends a thread without a traceback

    def _trace_again(self, frame: FrameType) -> None:
        sys.settrace(_trace_call)
        frame.f_trace = self.trace_step


def stop(reason: str) -> None:
    """End the case being tried, from any thread. `reason` follows "Your code was stopped:"."""
    if Watch.current:
        Watch.current.stop(reason)


def _trace_call(frame: FrameType, event: str, argument: object) -> Any:
    # Only the learner's own lines are interrupted, so that no library is left in mid-step.
    watch = Watch.current
    if not (watch and watch.is_answers(frame)):
        return None
    frame.f_trace_opcodes = True  # `while True: pass` never starts a new line
    return watch.trace_step


def _stack(thread: threading.Thread) -> Stack:
    frame = sys._current_frames().get(thread.ident or 0)
    steps = traceback.walk_stack(frame) if frame else ()
    return [(each.f_globals.get("__name__") or "", line) for each, line in steps]


def _inside(package: str, stack: Stack) -> bool:
    return any(module.startswith(package) for module, _ in stack)
