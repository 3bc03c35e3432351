"""The shop's agent, moved from Chat Completions to programs. It does not use ptclab.

Set AZURE_OPENAI_ENDPOINT (https://RESOURCE.openai.azure.com) and AZURE_OPENAI_DEPLOYMENT, and
either sign in with `az login` or set AZURE_OPENAI_API_KEY. Then type one question on each line:

    python shop_agent.py chat       direct calls only
    python shop_agent.py reports    programs too, where the deployment has them
"""

import json
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from azure.identity import DefaultAzureCredential, get_bearer_token_provider
from openai import BadRequestError, OpenAI

Item = dict[str, Any]

# The tools and their definitions are as they were under Chat Completions.

STOCK = {"sku_121": 82, "sku_122": 38, "sku_123": 42, "sku_124": 77}
TOTALS = {"ord_1001": 336, "ord_1002": 72}
refunds: list[str] = []


def list_skus() -> str:
    return json.dumps({"skus": list(STOCK)})


def get_inventory(sku: str) -> str:
    if sku not in STOCK:
        return f"Error: there is no product {sku}."
    return json.dumps({"sku": sku, "available_units": STOCK[sku]})


def refund_order(order_id: str) -> str:
    if order_id not in TOTALS:
        return f"Error: there is no order {order_id}."
    if order_id in refunds:
        return f"Error: {order_id} has been refunded already."
    refunds.append(order_id)
    return json.dumps({"order_id": order_id, "amount": TOTALS[order_id]})


FUNCTIONS: dict[str, Callable[..., str]] = {
    "list_skus": list_skus,
    "get_inventory": get_inventory,
    "refund_order": refund_order,
}


def chat_tool(name: str, description: str, *arguments: str) -> Item:
    properties = {argument: {"type": "string"} for argument in arguments}
    parameters = {"type": "object", "properties": properties, "required": list(arguments)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


CHAT_TOOLS = [
    chat_tool("list_skus", "Return the SKU of every product."),
    chat_tool("get_inventory", "Return the units available for a SKU.", "sku"),
    chat_tool("refund_order", "Refund an order in full.", "order_id"),
]
INSTRUCTIONS = "You help the staff of a kitchenware shop. Look facts up, and never guess them."

# Definitions for the Responses API, without programs and with them.


def flattened(definition: Item) -> Item:
    return {"type": "function", "strict": False, **definition["function"]}


def exactly(**fields: Item) -> Item:
    """Return the JSON schema of an object that has these fields and no others."""
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


def or_error(schema: Item) -> Item:
    return exactly(error={"type": ["string", "null"]}, result={"anyOf": [schema, {"type": "null"}]})


READS = {
    "list_skus": exactly(skus={"type": "array", "items": {"type": "string"}}),
    "get_inventory": exactly(sku={"type": "string"}, available_units={"type": "integer"}),
}


def for_programs(definition: Item) -> Item:
    if definition["name"] not in READS:
        return definition
    return definition | {
        "output_schema": or_error(READS[definition["name"]]),
        "allowed_callers": ["direct", "programmatic"],
    }


DIRECT_TOOLS = [flattened(definition) for definition in CHAT_TOOLS]
PROGRAM_TOOLS = [*map(for_programs, DIRECT_TOOLS), {"type": "programmatic_tool_calling"}]

# Answering a call.


def as_object(text: str) -> str:
    """Turn what a tool returned into JSON that has the shape of `or_error`."""
    if text.startswith("Error:"):
        return json.dumps({"error": text, "result": None})
    result = json.loads(text) if text.startswith(("{", "[")) else text
    return json.dumps({"error": None, "result": result})


def is_approved(name: str, arguments: Item) -> bool:
    """Decide whether a write may go ahead. The model has no say in this."""
    return name == "refund_order" and TOTALS.get(arguments["order_id"], 0) <= 100


def run_call(call: Item) -> str:
    name, from_a_program = call["name"], call.get("caller", {}).get("type") == "program"
    if name not in (READS if from_a_program else FUNCTIONS):
        return f"Error: {name} cannot be called here."
    try:
        arguments = json.loads(call["arguments"])
        if name not in READS and not is_approved(name, arguments):
            return "Error: only a manager may do that."
        return FUNCTIONS[name](**arguments)
    except Exception as error:  # its text may hold a secret, so the model gets only its type
        logging.exception("%s failed", name)
        warning = "" if name in READS else " It may have taken effect, so do not repeat it."
        return f"Error: {name} raised {type(error).__name__}.{warning}"


def reply_to(call: Item) -> Item:
    output = as_object(run_call(call))
    reply = {"type": "function_call_output", "call_id": call["call_id"], "output": output}
    if "caller" in call:
        reply["caller"] = call["caller"]  # this sends the result to the paused program
    return reply


# The history.


def to_items(messages: list[Item]) -> list[Item]:
    """Convert a conversation that was stored under Chat Completions."""
    items = []
    for message in messages:
        role, content = message["role"], message.get("content")
        if role == "tool":
            reply = {"call_id": message["tool_call_id"], "output": as_object(message["content"])}
            items.append({"type": "function_call_output", **reply})
        elif content and (role, content) != ("system", INSTRUCTIONS):
            items.append({"type": "message", "role": role, "content": content})
        for call in message.get("tool_calls") or []:
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return items


def last_turns(history: list[Item], count: int) -> list[Item]:
    """Return the last `count` questions, each with everything that followed it."""
    questions = [n for n, item in enumerate(history) if item.get("role") == "user"]
    return history[questions[-count] :] if len(questions) > count else history


# The loop.

MAX_MODEL_TURNS, MAX_CALLS = 10, 200


def final_words(items: list[Item]) -> str | None:
    said = [i for i in items if i["type"] == "message" and i.get("phase") != "commentary"]
    if not said:
        return None
    return "".join(p["text"] if "text" in p else p["refusal"] for p in said[-1]["content"])


def ask(client: OpenAI, model: str, history: list[Any], question: str, **options: Any) -> str:
    """Answer a question, and add it to the history with all that happened on the way."""
    history.append({"type": "message", "role": "user", "content": question})
    model_turns = calls_made = 0
    while model_turns < MAX_MODEL_TURNS:
        response = client.responses.create(
            model=model, instructions=INSTRUCTIONS, input=history, store=False, **options
        )
        if response.status != "completed":
            why = response.error or response.incomplete_details
            raise RuntimeError(f"The response is {response.status}: {why}")
        items: list[Any] = [i.to_dict(mode="json", exclude_none=True) for i in response.output]
        calls = [item for item in items if item["type"] == "function_call"]
        calls_made += len(calls)
        if calls_made > MAX_CALLS:
            raise RuntimeError(f"The model asked for more than {MAX_CALLS} calls.")
        history += items + [reply_to(call) for call in calls]
        if not calls and (answer := final_words(items)) is not None:
            return answer
        if not (calls and all("caller" in item for item in items)):  # not just a program's pause
            model_turns += 1
    raise RuntimeError(f"No answer after {MAX_MODEL_TURNS} model turns.")


# Which conversations get programs.


def accepts(client: OpenAI, model: str, **options: Any) -> bool:
    """Find out, with one small request, whether the deployment takes these options."""
    try:
        client.responses.create(
            model=model, input="Hello.", store=False, max_output_tokens=16, **options
        )
    except BadRequestError as error:
        print("Going without what the deployment refused:", error.message)
        return False
    return True


def options_by_page(client: OpenAI, model: str) -> dict[str, Item]:
    """Return the options for the conversations of each page. Call it once, at start-up."""
    chat: Item = {"tools": DIRECT_TOOLS}
    if accepts(client, model, include=["reasoning.encrypted_content"]):
        chat["include"] = ["reasoning.encrypted_content"]
    has_programs = accepts(client, model, tools=[{"type": "programmatic_tool_calling"}])
    return {"chat": chat, "reports": chat | {"tools": PROGRAM_TOOLS} if has_programs else chat}


if __name__ == "__main__":
    endpoint, deployment = os.getenv("AZURE_OPENAI_ENDPOINT"), os.getenv("AZURE_OPENAI_DEPLOYMENT")
    if not (endpoint and deployment and sys.argv[1:] in (["chat"], ["reports"])):
        sys.exit(__doc__)
    key = os.getenv("AZURE_OPENAI_API_KEY") or get_bearer_token_provider(
        DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default"
    )
    root = endpoint.rstrip("/").removesuffix("/openai/v1")
    # Each pause of a program is a request, so the default of two retries would not outlast a 429.
    azure = OpenAI(base_url=f"{root}/openai/v1/", api_key=key, max_retries=8)
    page_options = options_by_page(azure, deployment)[sys.argv[1]]
    conversation: list[Item] = []
    for line in sys.stdin:
        if line.strip():
            print(ask(azure, deployment, conversation, line.strip(), **page_options))
        if len(conversation) > 100:  # seldom, since each cut empties the prompt cache
            conversation = last_turns(conversation, 3)
