"""Replay a real model's recorded replies through the local runtime, where its programs run."""

import json
from dataclasses import dataclass
from pathlib import Path

from ..common import Item
from ..connection.client import Client, local_client
from ..loop.trace import Run
from ..simulator import RealModel, Simulator
from .questions import QUESTIONS
from .setups import SETUPS


@dataclass(frozen=True)
class Recording:
    """Every reply that a model gave to one set of questions, under one set-up."""

    setup: str
    questions: str
    label: dict[str, str]
    """The model, the server, its settings and the date."""
    first_request: Item
    """A sample of what the model was sent."""
    turns: dict[str, list[Item]]
    """For each question and turn: the `tool_outputs` that the model read, and its `response`."""

    def replay(self, name: str) -> Run:
        """Return the run for the question of this name."""
        if name not in self.turns:
            raise LookupError(f"No run is called {name!r}. Choose from: {', '.join(self.turns)}.")
        # Replies are given in order, not matched to requests, so rewording a tool breaks nothing.
        responses = iter(turn["response"] for turn in self.turns[name])
        model = RealModel(Client(base_url="http://127.0.0.1/v1/", api_key="unused"), "recorded")
        model.respond = lambda body, extras, timeout: next(responses)
        client = local_client(Simulator(model))
        return SETUPS[self.setup].ask(client, "recorded", QUESTIONS[self.questions][name].text)


def recording(setup: str, questions: str) -> Recording:
    return Recording(**json.loads(path_of(setup, questions).read_text(encoding="utf-8")))


def path_of(setup: str, questions: str) -> Path:
    return Path(__file__).parent / "recordings" / f"{setup}-{questions}.json"
