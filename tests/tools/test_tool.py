import functools
import inspect
import json
import operator
import subprocess
import sys

import pytest

from ptclab import definitions, tool
from ptclab.course import get_demand, get_inventory, run_program
from ptclab.tools.tool import namespace


def test_a_definition_is_strict_and_the_function_stays_callable():
    assert get_inventory("sku_123").available_units == 42
    assert get_inventory.definition() == {
        "type": "function",
        "name": "get_inventory",
        "description": "Return the units available for a SKU.",
        "strict": True,
        "parameters": {
            "type": "object",
            "properties": {"sku": {"type": "string"}},
            "required": ["sku"],
            "additionalProperties": False,
        },
        "output_schema": {
            "type": "object",
            "properties": {"sku": {"type": "string"}, "available_units": {"type": "integer"}},
            "required": ["sku", "available_units"],
            "additionalProperties": False,
        },
        "allowed_callers": ["programmatic"],
    }


def test_bad_names_callers_and_lists_are_refused():
    with pytest.raises(TypeError, match="cannot name a tool"):
        tool(get_inventory.function, name="two words")
    for callers in ([], "direct", ["anyone"]):
        with pytest.raises(TypeError, match="allowed_callers"):
            tool(get_inventory.function, allowed_callers=callers)
    with pytest.raises(TypeError, match="get_inventory is not a tool"):
        definitions([get_inventory.function])
    with pytest.raises(ValueError, match="Two tools"):
        definitions([get_inventory, get_inventory])


class Database:
    def gate(self, flight):
        """Return a flight's gate."""
        return {"flight": flight, "gate": self.prefix + "2"}

    prefix = "B"


async def stream():
    yield 1


def test_a_bound_method_is_a_tool():
    gate = tool(Database().gate)
    assert gate.description == "Return a flight's gate."
    assert run_program("text((await tools.gate({flight: 7})).gate)", [gate]).answer == "B2"


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ({"name": "gate"}, "definition="),
        ([len], "type list"),
        (Database, "Database, which is a class"),
        (Database(), "type Database"),
        (Database.gate, "an object's method"),
        (stream, "async generator"),
        ("gate", "type str"),
        (json, "type module"),
        (operator.itemgetter(0), "type itemgetter"),
        (min, "Cannot make a tool of min"),
    ],
)
def test_anything_else_is_refused_by_its_kind(source, named):
    with pytest.raises(TypeError, match=named):
        tool(source)


def test_the_options_are_named_keywords():
    assert {"writes", "example", "definition"} <= inspect.signature(tool).parameters.keys()
    with pytest.raises(TypeError, match="write"):
        tool(write=True)


def test_a_wrapper_never_loses_writes():
    @tool(writes=True)
    def pay(amount: int, to: str) -> int: ...

    wrapped = functools.wraps(pay)(lambda **arguments: pay(**arguments))
    for wrapper in (pay, wrapped, functools.partial(pay, to="me"), tool(wrapped, writes=True)):
        with pytest.raises(TypeError, match="pass writes=True again"):
            tool(wrapper)
        assert tool(wrapper, writes=True).allowed_callers == ["direct"]
    assert pay.deferred().writes and not pay.defer_loading


def test_a_namespace_is_one_entry_with_its_tools_deferred():
    stock = namespace("stock", "Stock levels.", [get_inventory, get_demand])
    gate = tool(Database().gate)
    group, loose, *others = definitions([stock[0], gate, stock[1]], "parallel")
    assert group == {
        "type": "namespace",
        "name": "stock",
        "description": "Stock levels.",
        "tools": [each.deferred().definition("parallel") for each in (get_inventory, get_demand)],
    }
    assert (loose["name"], others) == ("gate", [{"type": "tool_search"}])
    with pytest.raises(TypeError, match="cannot name a namespace"):
        namespace("two words", "", [gate])


@pytest.mark.slow
def test_importing_the_package_loads_no_heavy_library():
    heavy = ["mcp", "agents", "pandas", "numpy", "griffe"]
    code = f"import sys, ptclab; print([name for name in {heavy} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_the_first_mistakes_with_ones_own_tools_say_what_to_write():
    def find(connection: subprocess.Popen, name: str) -> dict: ...

    with pytest.raises(TypeError, match=r"'connection'.*functools\.partial"):
        tool(find)
    bound = tool(functools.partial(find, connection=None))
    with pytest.raises(TypeError, match="as a list"):
        definitions(bound)
    with pytest.raises(TypeError, match="definition="):
        definitions([bound.definition()])
