"""Run JavaScript of your own as if the model had written it. This never uses Azure."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..loop.run import run
from ..loop.trace import Run
from ..simulator.models.plans import declared
from ..tools.record import AnyTool
from ..tools.values import to_json
from .offline import scripted
from .tools import SHOP_TOOLS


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
