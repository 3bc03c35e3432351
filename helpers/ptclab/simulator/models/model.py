"""What the service asks of a model, and what a model can do in its turn."""

from dataclasses import dataclass

from ...common import Item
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
