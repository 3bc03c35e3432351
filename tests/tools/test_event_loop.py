import asyncio
import multiprocessing
import os
import signal
import threading

import pytest

from ptclab import RunError, tool
from ptclab.course import run_program
from ptclab.course.async_client import wait_for


@pytest.mark.parametrize("threads", [0, 32])
def test_async_tools_share_one_loop_even_inside_a_running_one(threads):
    loops = set()

    @tool
    async def double(n: int) -> int:
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0)
        return 2 * n

    async def as_in_jupyter():
        return run_program(
            "text(await Promise.all([1, 2].map(n => tools.double({n}))))", [double], threads=threads
        )

    assert asyncio.run(as_in_jupyter()).answer == "[2,4]"
    assert len(loops) == 1


def test_an_async_tool_that_exits_does_not_take_the_others_with_it():
    @tool
    async def maybe(leave: bool) -> int:
        if leave:
            raise SystemExit(2)
        return 1

    with pytest.raises(RunError, match=r"sys\.exit"):
        run_program("await tools.maybe({leave: true})", [maybe])
    assert run_program("text(await tools.maybe({leave: false}))", [maybe]).answer == "1"


@tool
async def loop_id() -> int:
    return id(asyncio.get_running_loop())


@pytest.mark.parametrize("threads", [0, 32])
def test_an_async_tool_may_run_other_async_tools(threads):
    @tool
    async def nest(depth: int) -> int:
        if depth == 0:
            return 0
        code = f"text(await tools.nest({{depth: {depth - 1}}}))"
        return int(run_program(code, [nest], threads=threads).answer) + 1

    assert run_program("text(await tools.nest({depth: 2}))", [nest], tool_timeout=30).answer == "2"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_a_loop_of_its_own():
    ours = loop_id.invoke({})
    child = multiprocessing.get_context("fork").Process(target=loop_id.invoke, args=[{}])
    child.start()
    child.join(30)
    code = child.exitcode
    child.kill()
    assert code == 0
    assert loop_id.invoke({}) == ours


def test_an_interrupt_cancels_what_is_waited_for():
    cancelled = threading.Event()

    async def endless():
        await asyncio.sleep(0.05)
        signal.raise_signal(signal.SIGINT)
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with pytest.raises(KeyboardInterrupt):
        wait_for(endless())
    assert cancelled.wait(10)
