"""What the service asks of a model, and what a model can do in its turn."""

import re
from dataclasses import dataclass
from typing import Protocol

from ...common import Item
from .conversation import Conversation
from .plans import Program, Say, Search


@dataclass(frozen=True)
class FunctionCall:
    name: str
    arguments: str


@dataclass(frozen=True)
class Reasoning:
    item: Item


Action = Say | Search | Program | FunctionCall | Reasoning


@dataclass(frozen=True)
class Reply:
    """A real model's turn, with what its endpoint said about it."""

    actions: list[tuple[Action, Item]]
    """Each action, with the item that the endpoint sent for it."""
    usage: Item
    ending: Item
    """The `status` and its reason, where the turn was not completed, and any `extra_turns`."""


class Model(Protocol):
    answers_late: bool
    """Whether its turn waits for the request after a program has ended."""

    def turn(self, conversation: Conversation) -> list[Action] | Reply:
        """Decide what to do next."""


def explain(failure: str, conversation: Conversation, caller: str) -> str:
    """Add why a tool was out of reach to V8's own words for that."""
    return re.sub(
        r"\ATypeError: tools\.([\w-]+) is not a function.*",
        lambda missing: f"{missing[0]}. {conversation.why_not_callable(missing[1], caller)}",
        failure,
    )
