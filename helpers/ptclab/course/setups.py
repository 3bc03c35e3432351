"""The ways in which lesson 11 puts a question to a real model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from openai import OpenAI

from ..common import PROGRAMS
from ..loop.run import run
from ..loop.trace import Run, RunError
from ..tools.tool import AnyTool, tool
from .clearer_tools import CLEARER_TOOLS, list_orders
from .tools import SHOP_TOOLS, get_shipment

LIMITS: dict[str, Any] = {"max_turns": 3, "max_output_tokens": 2000}
"""Turns for a program, one repair and an answer. The tokens stop a model that never ends a turn."""


@dataclass(frozen=True)
class Setup:
    tools: Sequence[AnyTool]
    options: dict[str, Any] = field(default_factory=dict)

    def ask(self, client: OpenAI, model: str, question: str) -> Run:
        """Return the run, also where the model's mistakes stopped it."""
        try:
            return run(client, model, question, self.tools, **LIMITS | self.options)
        except RunError as error:
            if error.cause == "service":  # says nothing about the model, so it must not be graded
                raise
            return error.run


INSTRUCTIONS = """\
Do all the look-ups and all the arithmetic in one short program.
`tools` is already defined. Call a tool once for each id, and give each result its own const.
End the program with text(...) of the final value only.
If the program fails, correct it once. Then answer in one sentence from what it printed."""

ROUTING = """\
Work in two steps.
First run a program that only finds the order, and ends with text(order.order_id).
When you have read that id, make a separate function call to look up its shipment.
Then answer in one sentence."""

FORCE = PROGRAMS

SETUPS = {
    "before": Setup(SHOP_TOOLS),
    "after": Setup(CLEARER_TOOLS, {"instructions": INSTRUCTIONS, "tool_choice": FORCE}),
    "mixed": Setup(
        [list_orders, tool(get_shipment, allowed_callers=["direct"])],
        {"instructions": ROUTING, "tool_choice": FORCE},
    ),
}
