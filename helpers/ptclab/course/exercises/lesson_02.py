"""The exercises of lesson 2: tool definitions."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import Annotated, Any

from pydantic import Field

from ...loop.trace import Item
from ...tools.record import AnyTool
from ...tools.tool import tool
from ..shop import SHOP
from .exercise import Case, Exercise, Facts, Mistake, Words
from .observers import call_as_tool, sent_to_simulator

LEFT_OUT = Words("left out")
NOTES = ("description", "title", "examples", "$schema", "$comment")


def strings(*names: str, called: str = "string") -> Item:
    return {
        "type": "object",
        "properties": {name: {"type": called} for name in names},
        "required": list(names),
        "additionalProperties": False,
    }


def shipment_definition() -> Item:
    return {
        "type": "function",
        "name": "get_shipment",
        "description": "Return the carrier of an order and the city where it was last seen.",
        "strict": True,
        "parameters": strings("order_id"),
        "output_schema": strings("order_id", "carrier", "city"),
        "allowed_callers": ["programmatic"],
    }


def without(key: str) -> Callable[[], Item]:
    return lambda: {name: value for name, value in shipment_definition().items() if name != key}


def with_python_types() -> Item:
    return shipment_definition() | {
        "parameters": strings("order_id", called="str"),
        "output_schema": strings("order_id", "carrier", "city", called="str"),
    }


def observe_definition(attempt: Callable[[], object]) -> Facts:
    entry = attempt()
    if not isinstance(entry, dict):
        return {"result": entry}
    tools = [entry, {"type": "programmatic_tool_calling"}]
    facts: Facts = {"result": sent_to_simulator(input="Hello", tools=tools)}
    entry = json.loads(json.dumps(entry, default=str))  # as it is sent, with tuples as lists
    for key in ("type", "name", "strict", "allowed_callers"):
        facts[f"`{key}`"] = LEFT_OUT if entry.get(key) is None else entry[key]
    described = str(entry.get("description") or "").strip()
    facts["`description`"] = Words("some text") if described else LEFT_OUT
    for key in ("parameters", "output_schema"):
        facts |= schema_facts(key, essentials(entry.get(key)))
    return facts


def schema_facts(name: str, schema: object) -> Facts:
    """Give each keyword a fact of its own, so that the learner sees only the one that differs."""
    if not isinstance(schema, dict):
        return {f"`{name}`": LEFT_OUT if schema is None else schema}
    asked_for = strings().keys()
    return {
        f"`{name}`": Words("a schema, as a dict"),
        **{f"`{key}` in `{name}`": schema.get(key, LEFT_OUT) for key in asked_for},
        f"other keywords in `{name}`": sorted(schema.keys() - asked_for),
    }


def essentials(schema: Any) -> object:
    """Drop what does not change a schema's meaning: its notes, and the order of `required`."""
    if not isinstance(schema, dict):
        return schema
    kept = {key: schema[key] for key in schema if key not in NOTES}
    if isinstance(kept.get("required"), list):
        kept["required"] = sorted(kept["required"], key=str)
    if isinstance(kept.get("properties"), dict):
        kept["properties"] = {name: essentials(each) for name, each in kept["properties"].items()}
    return kept


def checked_sku(arguments: str, extra_keys: bool = False, kind: type = str) -> object:
    match json.loads(arguments):
        case {"sku": sku, **others} if isinstance(sku, kind) and (extra_keys or not others):
            return sku
    raise ValueError("Expected an object with just a sku, which is a string.")


def argument_texts(dice: Random) -> Iterator[Case]:
    skus = [f"sku_{dice.randint(100, 999)}" for _ in range(6)]
    values: list[object] = [{"sku": sku} for sku in (*skus, "", "7", " Mug 2 ", 'a "café" mug')]
    values += [{"sku": other} for other in (7, 1.5, True, None, [skus[0]], {"id": skus[0]})]
    values += [{"sku": skus[1], "admin": True}, {"units": None, "sku": skus[2]}]
    values += [{}, {"SKU": skus[3]}, {"id": skus[4]}, [], ["sku"], [["sku", "a"]], "sku", 7, None]
    texts = [json.dumps(value) for value in values]
    texts += ["", skus[5], "{'sku': 'a'}", '{"sku": "a"', '{ "sku" : "a" }\n', '{"sku":"b"}']
    return ({"arguments": text} for text in texts)


@dataclass
class Quote:
    sku: str
    total: int


def quote(sku: str, quantity: int) -> Quote:
    return Quote(sku, quantity * SHOP.products[sku]["price"])


def quote_tool(least: int | None, most: int | None, inside: bool = False) -> AnyTool:
    @tool
    def get_quote(sku: str, quantity: Annotated[int, Field(ge=least, le=most)]) -> Quote:
        """Return the price in dollars of some units of a SKU."""
        if inside and not 1 <= quantity <= 100:
            raise ValueError("The quantity must be from 1 to 100.")
        return quote(sku, quantity)

    return get_quote


def quantities(dice: Random) -> Iterator[Case]:
    for quantity in (1, 2, 99, 100, 0, -1, 101, 1000, 2.5, *dice.sample(range(3, 99), 12)):
        yield {"sku": f"sku_{dice.randint(101, 130)}", "quantity": quantity}


EXERCISES = {
    "2.1": Exercise(
        shipment_definition,
        lambda dice: [{}],
        observe=observe_definition,
        mistakes=[
            Mistake(
                "Without `allowed_callers`, only the model itself may call the tool.",
                without("allowed_callers"),
            ),
            Mistake(
                "A program is written before any result exists, so it needs an `output_schema`.",
                without("output_schema"),
            ),
            Mistake("Add a `description`: the model chooses tools by it.", without("description")),
            Mistake('A definition is strict only if it says "strict": True.', without("strict")),
            Mistake('JSON Schema calls this type "string", not "str".', with_python_types),
        ],
    ),
    "2.2": Exercise(
        checked_sku,
        argument_texts,
        raises=(ValueError,),
        mistakes=[
            Mistake(
                "You accept keys other than `sku`.",
                lambda arguments: checked_sku(arguments, extra_keys=True),
            ),
            Mistake(
                "You accept a `sku` that is not a string.",
                lambda arguments: checked_sku(arguments, kind=object),
            ),
            Mistake(
                "You turn a `sku` that is not a string into one. Refuse it instead.",
                lambda arguments: str(checked_sku(arguments, kind=object)),
            ),
            Mistake(
                "You read `sku` without checking what the JSON holds.",
                lambda arguments: json.loads(arguments)["sku"],
            ),
        ],
    ),
    "2.3": Exercise(
        quote_tool(1, 100),
        quantities,
        observe=lambda attempt, **case: {"result": call_as_tool(attempt, **case)},
        raises=(ValueError,),
        mistakes=[
            Mistake("Decorate the function with @tool.", quote),
            Mistake(
                "The quantity has no bounds. Put them in its annotation.", quote_tool(None, None)
            ),
            Mistake("The quantity has no upper bound.", quote_tool(1, None)),
            Mistake("The quantity has no lower bound.", quote_tool(None, 100)),
            Mistake("100 is allowed: `le` means at most, and `lt` less than.", quote_tool(1, 99)),
            Mistake(
                "You check the quantity inside the function. Put the bounds in its annotation, so "
                "that they are checked before the function runs and the model can read them.",
                quote_tool(None, None, inside=True),
            ),
        ],
    ),
}
