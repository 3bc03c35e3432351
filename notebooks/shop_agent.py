"""The shop's agent, moved from Chat Completions to programs. It does not use ptclab.

Set AZURE_OPENAI_ENDPOINT (https://RESOURCE.openai.azure.com) and AZURE_OPENAI_DEPLOYMENT, and
either sign in with `az login` or set AZURE_OPENAI_API_KEY. Then type one question on each line:

    python shop_agent.py chat       direct calls only
    python shop_agent.py reports    programs too, where the deployment has them
"""

import inspect
import json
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
    return json.dumps({"error": None, "result": json.loads(text)})


def run_call(call: Item) -> str:
    from_a_program = call.get("caller", {}).get("type") == "program"
    if call["name"] not in (READS if from_a_program else FUNCTIONS):
        return f"Error: {call['name']} cannot be called here."
    function = FUNCTIONS[call["name"]]
    try:
        arguments = json.loads(call["arguments"])
        inspect.signature(function).bind(**arguments)
    except (TypeError, ValueError):
        return f"Error: those are not the arguments of {call['name']}."
    return function(**arguments)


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
        elif role != "system" and content:
            items.append({"type": "message", "role": role, "content": content})
        for call in message.get("tool_calls") or []:
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})
    return items


def last_turns(history: list[Item], count: int) -> list[Item]:
    """Return the last `count` questions, each with everything that followed it."""
    questions = [n for n, item in enumerate(history) if item.get("role") == "user"]
    return history[questions[-count] :] if len(questions) > count else history


# The loop.

MAX_REQUESTS = 50  # every pause of a program is one
KEPT_TURNS = 10


def ask(client: OpenAI, model: str, history: list[Any], question: str, **options: Any) -> str:
    """Answer a question, and add it to the history with all that happened on the way."""
    history.append({"type": "message", "role": "user", "content": question})
    for _ in range(MAX_REQUESTS):
        response = client.responses.create(
            model=model, instructions=INSTRUCTIONS, input=history, store=False, **options
        )
        if response.status != "completed":
            why = response.error or response.incomplete_details
            raise RuntimeError(f"The response is {response.status}: {why}")
        items: list[Any] = [i.to_dict(mode="json", exclude_none=True) for i in response.output]
        replies = [reply_to(item) for item in items if item["type"] == "function_call"]
        history += items + replies
        said = [i for i in items if i["type"] == "message" and i.get("phase") != "commentary"]
        if said and not replies:
            parts = said[-1]["content"]
            return "".join(part["text"] if "text" in part else part["refusal"] for part in parts)
    raise RuntimeError(f"No answer after {MAX_REQUESTS} requests.")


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
    direct: Item = {"tools": DIRECT_TOOLS}
    if accepts(client, model, **direct, include=["reasoning.encrypted_content"]):
        direct["include"] = ["reasoning.encrypted_content"]
    programs = direct | {"tools": PROGRAM_TOOLS}
    return {"chat": direct, "reports": programs if accepts(client, model, **programs) else direct}


if __name__ == "__main__":
    endpoint, deployment = os.getenv("AZURE_OPENAI_ENDPOINT"), os.getenv("AZURE_OPENAI_DEPLOYMENT")
    if not (endpoint and deployment and sys.argv[1:] in (["chat"], ["reports"])):
        sys.exit(__doc__)
    key = os.getenv("AZURE_OPENAI_API_KEY") or get_bearer_token_provider(
        DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default"
    )
    root = endpoint.rstrip("/").removesuffix("/openai/v1")
    azure = OpenAI(base_url=f"{root}/openai/v1/", api_key=key)
    page_options = options_by_page(azure, deployment)[sys.argv[1]]
    conversation: list[Item] = []
    for line in sys.stdin:
        if line.strip():
            print(ask(azure, deployment, conversation, line.strip(), **page_options))
            conversation = last_turns(conversation, KEPT_TURNS)
