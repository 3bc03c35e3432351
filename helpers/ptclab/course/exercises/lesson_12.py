"""The exercises of lesson 12: the Agents SDK, MCP, and the loop on `AsyncOpenAI`."""

import asyncio
import inspect
import json
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any

import agents
from mcp.types import CallToolResult, TextContent

from ...loop.trace import Item
from ..async_client import async_client
from ..offline import scripted
from ..programs import fenced
from ..shop import SHOP
from .exercise import Case, Exercise, Facts, Mistake, Words
from .observers import is_list_of_dicts, parsed

Functions = Mapping[str, Callable[..., Awaitable[object]]]
RUN_STOPS = Words("the run stops with an error")
NO_FIELDS = (
    "The program found no fields in the result. That happens when the tool has no output schema, "
    "which the SDK takes from a return type such as a dataclass."
)


@dataclass
class Shipment:
    order_id: str
    carrier: str
    city: str


def typed_shipment(order_id: str) -> Shipment:
    return Shipment(**SHOP.shipments[order_id])


def untyped_shipment(order_id: str) -> Any:
    return SHOP.shipments[order_id]


def shipping_agent(
    sdk_model: agents.Model,
    function: Callable[[str], object] = typed_shipment,
    caller: Any = "programmatic",
    programs: bool = True,
    **options: Any,
) -> agents.Agent:
    as_tool = agents.function_tool(
        name_override="get_shipment", allowed_callers=[caller], **options
    )
    tools: list[agents.Tool] = [as_tool(function)]
    if programs:
        tools.append(agents.ProgrammaticToolCallingTool())
    return agents.Agent(name="Shipping", model=sdk_model, tools=tools)


def order_ids(dice: Random) -> Iterator[Case]:
    for order_id in (*dice.sample(sorted(SHOP.shipments), 3), "ord_unknown"):
        yield {"order_id": order_id}


def shipment_program(order_id: str) -> str:
    return (
        f'const found = await tools.get_shipment({{ order_id: "{order_id}" }});\n'
        "text({ order_id: found.order_id, carrier: found.carrier, city: found.city });"
    )


def describe_shipment(order_id: str) -> str:
    return f"The scripted model gives your agent this program:\n{shipment_program(order_id)}"


async def observe_agent(attempt: Callable[[agents.Model], object], order_id: str) -> Facts:
    client, model = scripted()
    sdk_model = agents.OpenAIResponsesModel(model, async_client(client))
    agent = attempt(sdk_model)
    if not isinstance(agent, agents.Agent):
        return {"result": agent}
    if agent.model is not sdk_model:  # running it would send a request to OpenAI
        return {"result": Words("an agent whose `model` is not the `sdk_model` that it was given")}
    untraced = agents.RunConfig(tracing_disabled=True)
    try:
        done = await agents.Runner.run(
            agent, fenced(shipment_program(order_id)), run_config=untraced
        )
    except agents.AgentsException:
        if order_id in SHOP.shipments:
            raise
        return {"result": RUN_STOPS}
    return {"result": parsed(done.final_output)}


def output_for(result: Any, errors: bool = True, structured: bool = True) -> str:
    if errors and result.is_error:
        raise RuntimeError(result.content[0].text)
    if structured and result.structured_content is not None:
        return json.dumps(result.structured_content)
    return json.dumps(result.content[0].text)


def output_with_bare_text(result: Any) -> object:
    if result.is_error or result.structured_content is not None:
        return output_for(result)
    return result.content[0].text


def mcp_results(dice: Random) -> Iterator[Case]:
    for _ in range(4):
        sku, units = f"sku_{dice.randint(101, 130)}", dice.randint(0, 99)
        data = {"sku": sku, "available_units": units}
        yield {"text": f"{units} of {sku}", "structured_content": data, "is_error": False}
        yield {"text": f"{sku} is on shelf {units}", "structured_content": None, "is_error": False}
        yield {"text": f"The shop has no {sku}", "structured_content": None, "is_error": True}
    yield {"text": 'The "large" mug', "structured_content": None, "is_error": False}
    yield {"text": "Nothing was found", "structured_content": {}, "is_error": False}
    yield {"text": "The shelf is locked", "structured_content": {"code": 7}, "is_error": True}


def observe_output(attempt: Callable[[CallToolResult], object], text: str, **fields: Any) -> Facts:
    output = attempt(CallToolResult(content=[TextContent(type="text", text=text)], **fields))
    return {"result": None if output is None else json_text(output)}


def json_text(output: Any) -> Words:
    """Describe an output so that two spellings of the same JSON are equal."""
    try:
        return Words(f"the JSON text {json.dumps(json.loads(output), sort_keys=True)}")
    except (TypeError, ValueError):
        return Words(f"{output!r}, which is not JSON text")


async def reply_to(call: Item, functions: Functions) -> Item:
    result = await functions[call["name"]](**json.loads(call["arguments"]))
    reply = {"type": "function_call_output", "call_id": call["call_id"]}
    reply["output"] = json.dumps(result)
    return reply | {"caller": call["caller"]} if "caller" in call else reply


async def reply_to_all(calls: list[Item], functions: Functions) -> list[Item]:
    return await asyncio.gather(*(reply_to(call, functions) for call in calls))


async def one_by_one(calls: list[Item], functions: Functions) -> list[Item]:
    return [await reply_to(call, functions) for call in calls]


async def without_callers(calls: list[Item], functions: Functions) -> list[Item]:
    direct = [{key: call[key] for key in call if key != "caller"} for call in calls]
    return await reply_to_all(direct, functions)


async def as_they_finish(calls: list[Item], functions: Functions) -> list[Item]:
    running = [asyncio.create_task(reply_to(call, functions)) for call in calls]
    return [await reply for reply in asyncio.as_completed(running)]


async def with_the_first_caller(calls: list[Item], functions: Functions) -> list[Item]:
    first = {"caller": calls[0].get("caller")} if calls else {}
    return await reply_to_all([call | first for call in calls], functions)


def batches(dice: Random) -> Iterator[Case]:
    """The callers take turns within a batch. None stands for the model."""
    for size in (0, 1, 2, 3, 5, 8):
        for callers in (["a"], [None], ["a", None], [None, "a"], ["a", "b"]):
            calls = []
            for number in range(size):
                call: Item = {
                    "type": "function_call",
                    "call_id": f"call_{number}",
                    "name": dice.choice(["get_price", "get_shelf"]),
                    "arguments": json.dumps({"sku": f"sku_{dice.randint(101, 130)}"}),
                }
                if program := callers[number % len(callers)]:
                    call["caller"] = {"type": "program", "caller_id": f"call_program_{program}"}
                calls.append(call)
            yield {"calls": calls}


async def observe_replies(attempt: Callable[..., Any], calls: list[Item]) -> Facts:
    started = finished = most_at_once = 0

    async def look_up(field: str, sku: str) -> object:
        nonlocal started, finished, most_at_once
        started += 1
        most_at_once = max(most_at_once, started - finished)
        for _ in range(10 * (len(calls) - started + 1)):  # the first to start is the last to end
            await asyncio.sleep(0)
        finished += 1
        return {"sku": sku, field: sum(map(ord, sku + field)) % 50, "on_offer": False}

    functions = {"get_price": partial(look_up, "dollars"), "get_shelf": partial(look_up, "shelf")}
    replies = attempt(calls, functions)
    if inspect.isawaitable(replies):
        replies = await replies
    if isinstance(replies, tuple):
        replies = list(replies)
    if not is_list_of_dicts(replies):
        return {"result": replies}
    return {
        "result": [essentials(reply) for reply in replies],
        "calls made": started,
        "most calls running at one time": most_at_once,
    }


def essentials(reply: Item) -> Item:
    """A field that is None is not sent, so it counts as left out."""
    sent = {key: value for key, value in reply.items() if value is not None}
    return sent | {"output": json_text(reply.get("output"))}


EXERCISES = {
    "12.1": Exercise(
        shipping_agent,
        order_ids,
        observe=observe_agent,
        describe=describe_shipment,
        mistakes=[
            Mistake(
                "Add ProgrammaticToolCallingTool() to the agent's tools.",
                partial(shipping_agent, programs=False),
            ),
            Mistake(
                'Programs may call a tool only if it has allowed_callers=["programmatic"].',
                partial(shipping_agent, caller="direct"),
            ),
            Mistake(NO_FIELDS, partial(shipping_agent, function=untyped_shipment)),
            Mistake(
                NO_FIELDS,
                partial(shipping_agent, function=untyped_shipment, failure_error_function=None),
            ),
        ],
    ),
    "12.2": Exercise(
        output_for,
        mcp_results,
        observe=observe_output,
        raises=(RuntimeError,),
        mistakes=[
            Mistake(
                "You do not look at `is_error`, so a program would get an error as data.",
                partial(output_for, errors=False),
            ),
            Mistake(
                "You send the text even where there is `structured_content`.",
                partial(output_for, structured=False),
            ),
            Mistake(
                "Plain text is not JSON. `json.dumps` makes a JSON string of it.",
                output_with_bare_text,
            ),
        ],
    ),
    "12.3": Exercise(
        reply_to_all,
        batches,
        observe=observe_replies,
        mistakes=[
            Mistake(
                "You await each call before you start the next. `asyncio.gather` starts them all.",
                one_by_one,
            ),
            Mistake(
                "Copy a call's `caller` to its output, or the result does not reach the program.",
                without_callers,
            ),
            Mistake(
                "You give every output the first call's `caller`. Each call has its own, or none.",
                with_the_first_caller,
            ),
            Mistake(
                "Your outputs are not in the order of the calls. `asyncio.gather` keeps it.",
                as_they_finish,
            ),
        ],
    ),
}
