"""The simulated service: a request body in, a response body out."""

import hashlib
import secrets
import time
from collections.abc import Collection, Sequence

from ...common import Item
from ..models.conversation import Conversation, caller_id, text_of
from ..models.model import Model
from ..models.real.model import RealModel
from ..tokens import NO_TOKENS, usage
from . import rules, script_limits
from .faults import ENDINGS, Fault, Schedule, raise_errors, with_faults
from .items import identifier
from .responder import Responder
from .store import Store

CREATED_AT = 1773662400  # the moment at which a program's clock stands


class Simulator:
    def __init__(
        self,
        model: Model,
        *,
        faults: Sequence[Fault | str] = (),
        requests_per_minute: int | None = None,
    ) -> None:
        if isinstance(faults, str):
            raise TypeError("faults and habits are lists of names.")
        self.model = model
        self.is_real = isinstance(model, RealModel)
        self.schedule = Schedule(faults, requests_per_minute)
        self._store = Store()

    def respond(self, body: Item, faults: Collection[str], timeout: float | None = None) -> Item:
        raise_errors(faults, body)
        earlier = self._store.history(body.get("previous_response_id"))
        sent = [self._store.resolved(item) for item in body["input"]]
        conversation = Conversation(body, earlier + sent, timeout)
        rules.enforce(conversation)

        if isinstance(self.model, RealModel):
            response = _real_response(self.model, conversation, faults)
        else:
            response = _scripted_response(self.model, conversation, faults)
        response = with_faults(response, faults)
        if conversation.stored and response["status"] == "completed":
            self._store.keep(response["id"], conversation.history, response["output"])
        return response


def _real_response(model: RealModel, conversation: Conversation, faults: Collection[str]) -> Item:
    # Item ids and a program's random seed derive from this id, so it must never repeat.
    response_id = identifier("resp", secrets.token_hex())
    responder = Responder(model, conversation, response_id, _encrypts(conversation, faults))
    response = _envelope(conversation.body, response_id) | {
        "runtime": "local",
        "model": model.name,
        "created_at": int(time.time()),
        "output": responder.output(),
        "usage": NO_TOKENS,
    }
    if reply := responder.reply:  # there is none where the response only resumed a program
        response |= {"usage": NO_TOKENS | reply.usage} | reply.ending
    return response


def _scripted_response(model: Model, conversation: Conversation, faults: Collection[str]) -> Item:
    script_limits.refuse_media(conversation)
    response_id = _id_from_request(conversation.body)
    responder = Responder(model, conversation, response_id, _encrypts(conversation, faults))
    output = responder.output()
    script_limits.refuse_unmet_choice(conversation, output)
    tokens = usage(conversation, output)
    response = _envelope(conversation.body, response_id)
    response |= {"simulated": True, "output": output, "usage": tokens}
    if responder.no_plan:
        response["no_plan"] = True
    limit = conversation.body.get("max_output_tokens")
    if limit and tokens["output_tokens"] > limit:
        response |= ENDINGS["cut_off"] | {"output": []}
    return response


def _encrypts(conversation: Conversation, faults: Collection[str]) -> bool:
    """Whether reasoning items get `encrypted_content`."""
    if "reasoning.encrypted_content" in (conversation.body.get("include") or []):
        return True
    return not conversation.stored and "bare_reasoning" not in faults


def _id_from_request(body: Item) -> str:
    """Equal requests get equal ids, whether or not they stream or share a prompt cache."""
    request = {name: value for name, value in body.items() if name != "prompt_cache_key"}
    # A program's calls follow from its code and their results, so only the results count.
    items, results = [], []
    for item in body["input"]:
        if not caller_id(item):
            items.append(item | {"output": _digest(item["output"])} if "output" in item else item)
        elif "output" in item:
            results.append(item["call_id"] + _digest(item["output"]))
    return identifier("resp", request | {"input": items, "stream": None}, *results)


def _digest(output: str | list[Item]) -> str:
    """Hashing a large tool output is several times as fast as writing it as JSON."""
    return hashlib.sha256(text_of(output).encode()).hexdigest()


def _envelope(body: Item, response_id: str) -> Item:
    defaults: Item = {
        "instructions": None,
        "max_output_tokens": None,
        "metadata": {},
        "parallel_tool_calls": True,
        "previous_response_id": None,
        "store": True,
        "tool_choice": "auto",
        "tools": [],
    }
    echoed = {name: body[name] for name in defaults if body.get(name) is not None}
    return {
        "id": response_id,
        "object": "response",
        "created_at": CREATED_AT,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "model": body["model"],
        **defaults,
        **echoed,
    }
