"""The simulator with the course's scripted model, and your own JavaScript or plans run on it.

Nothing here reads the settings, so it is always free.
"""

import re
import runpy
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from openai import OpenAI

from ..connection.client import SIMULATED_MODEL, local_client
from ..connection.settings import SettingsError
from ..loop.run import run
from ..loop.trace import Run
from ..simulator import Fault, Plan, ScriptedModel, Simulator
from ..simulator.models.plans import declared
from ..tools.tool import AnyTool
from ..tools.values import to_data
from .plans import PLANS
from .tools import SHOP_TOOLS


def scripted(
    plans: Sequence[Plan] = (), faults: Sequence[Fault | str] = (), habits: Sequence[str] = ()
) -> tuple[OpenAI, str]:
    """Return a client and a model name, as `connect(offline=True)` does."""
    model = ScriptedModel([*plans, *PLANS], habits)
    return local_client(Simulator(model, faults=faults)), SIMULATED_MODEL


def fenced(code: str) -> str:
    """Return the prompt that makes the scripted model emit `code` as its program."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall(r"`+", code))])
    return f"{fence}js\n{code}\n{fence}"


def run_program(
    code: str,
    tools: Sequence[AnyTool] = SHOP_TOOLS,
    *,
    constants: Mapping[str, object] | None = None,
    **options: Any,
) -> Run:
    """Run `code` on the simulator. The run's `answer` is what the program printed.

    `constants` are defined for the program, on its first line so that no line number changes.
    Other keywords go to `run`.
    """
    values = {name: to_data(value, name) for name, value in (constants or {}).items()}
    return run(*scripted(), fenced(" ".join([*declared(values), code])), tools, **options)


def load_plans(path: Path) -> list[Plan]:
    """Return the `PLANS` of a reader's Python file, for `ptclab serve --plans`."""
    sys.path.append(str(path.resolve().parent))  # so that it can import the files beside it
    try:
        with redirect_stdout(sys.stderr):  # the server's URL must be the first line of stdout
            plans = runpy.run_path(str(path)).get("PLANS")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise SettingsError(f"Cannot use {place}: {type(error).__name__}: {error}") from None
    if not isinstance(plans, list | tuple):
        example = """PLANS = [Plan("Say hello.", "text('Hello');")]"""
        raise SettingsError(f"{path} must define a list named PLANS, as in: {example}")
    for position, plan in enumerate(plans):
        if not isinstance(plan, Plan):
            kind = type(plan).__name__
            raise SettingsError(f"{path}: PLANS[{position}] is a {kind}, not a Plan.")
    return list(plans)
