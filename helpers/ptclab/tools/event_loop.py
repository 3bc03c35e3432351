"""Run `async` tools on an event loop of our own, since Jupyter's is busy running the cell."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import wait
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


class _Loops:
    """This process's event loops. Async tools share the first, so that they can share a client."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._by_depth: dict[int, asyncio.AbstractEventLoop] = {}

    def at(self, depth: int) -> asyncio.AbstractEventLoop:
        with self._lock:
            if depth not in self._by_depth:
                loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name="ptclab-async", daemon=True).start()
                self._by_depth[depth] = loop
            return self._by_depth[depth]


_loops = _Loops()
if hasattr(os, "register_at_fork"):  # a child inherits the loops, but not their threads
    os.register_at_fork(after_in_child=_loops.forget)

# Inside an async tool: the depth of its loop, and its task.
_enclosing: ContextVar[tuple[int, asyncio.Task[Any] | None]] = ContextVar("enclosing tool")


def wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, and return its result. An interrupt cancels it."""
    depth, outer_task = _enclosing.get((0, None))
    if outer_task and asyncio.current_task(outer_task.get_loop()) is outer_task:
        depth += 1  # an async tool has called `run`, and blocks its own loop until that returns

    async def contained() -> T:
        _enclosing.set((depth, asyncio.current_task()))
        try:
            return await coroutine
        except SystemExit as leaving:  # it would stop the loop that every async tool needs
            raise RuntimeError(f"it called sys.exit({leaving.code!r})") from leaving

    future = asyncio.run_coroutine_threadsafe(contained(), _loops.at(depth))
    try:
        while not future.done():
            wait([future], timeout=0.05)  # a longer wait would hold up an interrupt on Windows
        return future.result()
    finally:
        future.cancel()
