"""The simulator with the course's scripted model, and JavaScript of your own run on it.

Nothing here reads the settings, so it is always free.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from openai import OpenAI

from ..connection.client import SIMULATED_MODEL, local_client
from ..loop.run import run
from ..loop.trace import Run
from ..simulator import Fault, Plan, ScriptedModel, Simulator
from ..simulator.models.plans import declared
from ..tools.tool import AnyTool
from ..tools.values import to_json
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
    values = {name: json.loads(to_json(value, name)) for name, value in (constants or {}).items()}
    return run(*scripted(), fenced(" ".join([*declared(values), code])), tools, **options)
