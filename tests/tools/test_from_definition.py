import functools
import json
from datetime import date
from pathlib import Path

import pytest

from ptclab import AppUser, tool
from ptclab.course import run_program

SCHEMA = {
    "type": "object",
    "properties": {"day": {"type": "string"}, "limit": {"type": "integer", "maximum": 9}},
    "required": ["day"],
}
ENTRY = {"name": "departures", "description": "List departures.", "parameters": SCHEMA}


def find(day, limit=3, token="hunter2") -> str:
    return json.dumps({"day": day, "limit": limit})


@pytest.mark.parametrize(
    "definition", [{"type": "function", "function": ENTRY}, {"type": "function"} | ENTRY, ENTRY]
)
def test_each_form_of_definition_is_sent_as_written_and_gives_parsed_json(definition):
    made = tool(find, definition=definition)
    assert made.definition("plain") == {"type": "function", "strict": False} | ENTRY
    code = "text((await tools.departures({day: 'Monday', limit: null})).limit + 1)"
    assert run_program(code, [made]).answer == "4"


@pytest.mark.parametrize("change", [{"day": 1}, {"limit": 10}, {"token": "mine"}])
def test_arguments_are_held_to_the_definition(change):
    made = tool(find, definition=ENTRY)
    with pytest.raises(ValueError, match=next(iter(change))):
        made.signature.parse(json.dumps({"day": "Monday"} | change))


def test_annotations_keywords_and_the_user_work_beside_a_definition():
    def typed(day: date, user: AppUser[str], **others):
        return day, user, others

    made = tool(typed, definition=ENTRY)
    arguments = made.signature.parse('{"day": "2026-03-16", "limit": 2}')
    assert made.invoke(arguments, "ann") == (date(2026, 3, 16), "ann", {"limit": 2})
    with pytest.raises(ValueError, match="user"):
        made.signature.parse('{"day": "2026-03-16", "user": "bob"}')


def test_a_responses_definition_keeps_its_own_fields():
    output = {"type": "object", "properties": {"limit": {"type": "integer"}}}
    extra = {"output_schema": output, "allowed_callers": ["direct"], "defer_loading": True}
    definition = {"type": "function", "strict": False} | ENTRY | extra
    made = tool(find, definition=definition)
    assert made.definition() == definition
    with pytest.raises(ValueError, match="limit"):
        made.signature.serialise({"limit": "3"})


def test_a_definition_may_have_no_parameters_or_use_references():
    assert tool(lambda: 1, definition={"name": "one"}).signature.parse("") == {}
    schema = {
        "$defs": {"day": {"enum": ["Monday"]}},
        "properties": {"day": {"$ref": "#/$defs/day"}},
    }
    made = tool(lambda day="Friday": day, definition={"name": "day", "parameters": schema})
    assert made.signature.parse('{"day": null}') == {"day": "Friday"}
    with pytest.raises(ValueError, match="Sunday"):
        made.signature.parse('{"day": "Sunday"}')


def test_a_definitions_array_gets_items_and_its_nested_nulls_mean_the_default():
    window = {"type": "object", "properties": {"size": {"type": "integer"}}}
    listed = {"ids": {"type": "array"}, "window": {"anyOf": [{"type": "string"}, window]}}
    made = tool(lambda **_: 0, definition={"name": "find", "parameters": {"properties": listed}})
    assert made.parameters["properties"]["ids"] == {"type": "array", "items": {}}
    assert made.signature.parse('{"window": {"size": null}}') == {"window": {}}


@pytest.mark.parametrize(
    ("pattern", "fits", "does_not"),
    [
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^[+-\d]+$", "+1-2", "1,2"),
        (r"^[a-c]\d-\d$", "b1-2", "-1-2"),
        (r"^[\\-a]$", "^", "-"),
        (r"^[^[\]]+$", "a", "[a]"),
        (r"^\d$", "3", "\u0663"),
    ],
)
def test_a_definitions_pattern_is_read_as_javascript_reads_it(pattern, fits, does_not):
    schema = {"properties": {"day": {"type": "string", "pattern": pattern}}}
    made = tool(find, definition={"name": "find", "parameters": schema, "output_schema": schema})
    assert made.parameters == made.output_schema == schema
    assert made.signature.parse(json.dumps({"day": fits}))["day"] == fits
    with pytest.raises(ValueError, match="day"):
        made.signature.parse(json.dumps({"day": does_not}))


def takes_the_user(day: AppUser[str], limit=1): ...


@pytest.mark.parametrize(
    ("function", "definition", "named"),
    [
        (find, [ENTRY], "one dict"),
        (find, {"type": "web_search"}, "of type 'function'"),
        (find, {"parameters": SCHEMA}, "needs a 'name'"),
        (find, {"name": "a", "input_schema": SCHEMA}, "not 'input_schema'"),
        (find, ENTRY | {"parameters": {"type": "dict"}}, "not JSON Schema"),
        (find, ENTRY | {"parameters": {"$ref": Path(__file__).as_uri()}}, "not JSON Schema"),
        (lambda day: 0, ENTRY, "'limit'.*does not take it"),
        (lambda day, limit, other: 0, ENTRY, "'other'.*does not list it"),
        (takes_the_user, ENTRY, "never set an AppUser"),
        (functools.partial(lambda day, **_: 0, limit=1), ENTRY, "'limit'.*does not take it"),
    ],
)
def test_a_definition_that_does_not_match_is_refused(function, definition, named):
    with pytest.raises(TypeError, match=named):
        tool(function, definition=definition)
