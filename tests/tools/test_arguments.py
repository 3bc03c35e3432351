import asyncio
import functools
import json
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import pytest
from jsonschema_rs import validate
from pydantic import BaseModel, Field, model_validator

from ptclab import AppUser, tool
from ptclab.course import run_program


class Colour(Enum):
    RED = "red"


class Line(BaseModel):
    title: str = Field(pattern="^[a-z]+$")
    price: Decimal


@dataclass
class Basket:
    lines: list[Line]
    day: date
    colour: Colour
    note: str | None


class Tree(BaseModel):
    children: list["Tree"]


@tool
def fill(
    lines: list[Line],
    day: date,
    colour: Colour,
    note: str | None = None,
    count: Annotated[int, Field(ge=1)] = 1,
) -> Basket:
    """Fill a basket."""
    return Basket(lines * count, day, colour, note)


GOOD = {"lines": [{"title": "tea", "price": "1.10"}], "day": "2026-03-16", "colour": "red"}


def test_what_azure_refuses_stays_off_the_wire():
    wire = json.dumps(fill.definition())
    assert not [k for k in ("pattern", "format", "minimum", "default", "$ref") if f'"{k}":' in wire]
    parameters = fill.definition()["parameters"]
    assert parameters["required"] == ["lines", "day", "colour", "note", "count"]
    assert parameters["properties"]["lines"]["items"]["required"] == ["title", "price"]
    assert "date" in parameters["properties"]["day"]["description"]


def test_rich_types_go_to_a_program_and_back():
    done = run_program(f"text(await tools.fill({json.dumps(GOOD)}))", [fill])
    assert json.loads(done.answer) == GOOD | {"note": None}


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"note": 7}, "note"),
        ({"count": "2"}, "count"),
        ({"count": True}, "count"),
        ({"count": 0}, "count"),
        ({"extra": 1}, "extra"),
        ({"day": "tomorrow"}, "day"),
        ({"colour": "blue"}, "colour"),
        ({"lines": [{"title": "Tea!", "price": 1}]}, "lines.0.title"),
        ({"lines": [{"title": "tea", "price": 1, "admin": True}]}, "lines.0: .*admin"),
    ],
)
def test_arguments_are_not_coerced(change, named):
    with pytest.raises(ValueError, match=named):
        fill.signature.parse(json.dumps(GOOD | change))


@pytest.mark.parametrize("text", ["", "{", "[]", "null", "{}", '{"x": NaN}', '{"x": 1e999}'])
def test_arguments_must_be_a_strict_json_object(text):
    @tool
    def half(x: float) -> float:
        return x / 2

    with pytest.raises(ValueError):
        half.signature.parse(text)


def test_awkward_parameter_names_and_field_defaults_work():
    @tool
    def odd(
        json: str, _id: int, model_config: bool, limit: int = Field(3, le=5, description="How many")
    ) -> str:
        return f"{json}{_id}{model_config}{limit}"

    assert (
        odd.invoke(odd.signature.parse('{"json": "a", "_id": 1, "model_config": true}'))
        == "a1True3"
    )
    assert odd.definition()["parameters"]["properties"]["limit"]["description"].startswith(
        "How many"
    )


def test_the_user_is_not_in_the_definition():
    @tool
    def mine(limit: int, user: AppUser[Any]) -> int: ...

    assert mine.definition()["parameters"]["required"] == ["limit"]


def test_a_models_own_validators_work_and_open_no_door_to_coercion():
    class Slot(BaseModel):
        start: datetime
        room: Literal[1, 2]

        @model_validator(mode="before")
        @classmethod
        def unchanged(cls, data):
            return data

    @tool
    def book(slot: Slot) -> None: ...

    good = {"start": "2026-03-16T12:00:00", "room": 1}
    assert book.signature.parse(json.dumps({"slot": good}))["slot"].start.hour == 12
    for change in ({"start": "2020"}, {"room": True}):
        with pytest.raises(ValueError, match=f"slot.{next(iter(change))}"):
            book.signature.parse(json.dumps({"slot": good | change}))


def test_the_limit_on_properties_counts_all_parameters_together():
    half = type("Half", (BaseModel,), {"__annotations__": {f"f{n}": int for n in range(49)}})

    def full(a: half, b: half) -> int: ...

    def over(a: half, b: half, culprit: int) -> int: ...

    assert tool(full).definition()["parameters"]["required"] == ["a", "b"]
    with pytest.raises(TypeError, match="'culprit': Azure allows 100"):
        tool(over)


@pytest.mark.parametrize(
    "annotation",
    [Tree, asyncio.Lock, list[asyncio.Lock], "Undefined"],
    ids=str,
)
def test_an_inexpressible_type_is_refused_naming_its_place(annotation):
    def takes(fine: int, culprit: annotation) -> int: ...

    def gives() -> annotation: ...

    with pytest.raises(TypeError, match="takes: parameter 'culprit'"):
        tool(takes)
    with pytest.raises(TypeError, match="gives: the return type"):
        tool(gives)


def test_an_inexpressible_signature_is_refused_naming_the_parameter():
    def starred(*culprit: int) -> int: ...
    def keywords(**culprit: int) -> int: ...
    def positional(culprit: int, /) -> int: ...

    deep = int
    for _ in range(5):
        deep = type("Level", (BaseModel,), {"__annotations__": {"inner": deep}})

    def nested(culprit: deep) -> int: ...

    for function in (starred, keywords, positional, nested):
        with pytest.raises(TypeError, match="'culprit'"):
            tool(function)


SECRET = "hunter2"


def parsed(made, **arguments):
    return made.signature.parse(json.dumps(arguments))


def test_no_text_stands_for_no_arguments():
    assert tool(lambda: 1, name="one").signature.parse("") == {}


def test_no_text_default_is_sent_and_null_asks_for_it():
    @dataclass
    class Login:
        host: str
        password: str = SECRET
        backups: list[str] = field(default_factory=lambda: [SECRET])

    class Proxy(BaseModel):
        key: str | None = SECRET
        login: Login = Login("a")

    @tool
    def find(
        logins: list[Login | Proxy],
        proxy: Proxy | None = None,
        token: str = SECRET,
        described: str = Field(SECRET, description="A key"),
        keys: tuple[str, ...] = (SECRET,),
    ) -> Login: ...

    definition = find.definition()
    assert SECRET not in json.dumps(definition)
    assert definition["strict"]
    nulls = {
        "logins": [{"host": "h", "password": None, "backups": None}, {"key": None, "login": None}],
        "proxy": {"key": "mine", "login": {"host": "h", "password": None, "backups": []}},
        "token": None,
        "described": None,
        "keys": None,
    }
    validate(definition["parameters"], nulls)
    assert parsed(find, **nulls) == {
        "logins": [Login("h"), Proxy()],
        "proxy": Proxy(key="mine", login=Login("h", SECRET, [])),
        "token": SECRET,
        "described": SECRET,
        "keys": (SECRET,),
    }


def test_a_harmless_default_is_shown_and_a_declared_none_stays_a_value():
    @tool
    def find(
        size: int = 5,
        order: Literal["up", "down"] = "up",
        limit: int | None = 10,
        city: str = None,  # noqa: RUF013
    ): ...

    notes = [each["description"] for each in find.parameters["properties"].values()]
    assert notes == ["(default: 5)", '(default: "up")', "(default: 10)", "(default: null)"]
    nulls = dict.fromkeys(["size", "order", "limit", "city"])
    validate(find.parameters, nulls)
    assert parsed(find, **nulls) == {"size": 5, "order": "up", "limit": None, "city": None}
    assert parsed(find) == {"size": 5, "order": "up", "limit": 10, "city": None}
    with pytest.raises(ValueError, match="city"):
        parsed(find, city=7)


def test_unknown_types_turn_strict_off_and_known_ones_are_still_checked():
    @tool
    def search(text, page: int, filters: dict[str, int], token=SECRET): ...

    definition = search.definition()
    assert not definition["strict"] and SECRET not in json.dumps(definition)
    assert definition["parameters"]["required"] == ["text", "page", "filters"]
    good = {"text": [1], "page": 1, "filters": {"a": 1}}
    assert parsed(search, **good, token=None) == good | {"token": SECRET}
    for change in ({"page": "1"}, {"filters": {"a": "1"}}, {"other": 1}, {"page": None}):
        with pytest.raises(ValueError, match=next(iter(change))):
            parsed(search, **good | change)


def test_a_typing_typeddict_is_read_wherever_it_stands():
    class Stop(TypedDict):
        airport: str
        nights: NotRequired[int]

    @dataclass
    class Trip:
        stops: list[Stop]

    @tool
    def plan(trip: Trip) -> dict[str, Stop]: ...

    trip = parsed(plan, trip={"stops": [{"airport": "JFK", "nights": None}]})["trip"]
    assert plan.strict and trip == Trip([{"airport": "JFK"}])
    with pytest.raises(ValueError, match="airport"):
        parsed(plan, trip={"stops": [{"airport": 1}]})


def test_a_typeddict_keeps_the_required_keys_of_its_base():
    class Named(TypedDict):
        name: str

    class Guest(Named, total=False):
        nights: int

    @tool
    def book(guest: Guest): ...

    assert parsed(book, guest={"name": "Ann", "nights": None}) == {"guest": {"name": "Ann"}}
    with pytest.raises(ValueError, match="name"):
        parsed(book, guest={"nights": 1})


def test_what_belongs_to_the_application_cannot_be_set_by_a_model():
    lock = asyncio.Lock()

    def query(text, key, user: AppUser[str], loose=lock, typed: asyncio.Lock | None = None): ...

    bound = functools.partial(query, key=SECRET)
    for made in (tool(bound), tool(functools.wraps(bound)(lambda **_: 0), name="wrapped")):
        assert list(made.parameters["properties"]) == ["text"]
        for name in ("key", "user", "loose", "typed"):
            with pytest.raises(ValueError, match=name):
                parsed(made, text="a", **{name: "b"})


def test_a_nested_app_user_is_refused():
    def mine(user: AppUser[str] | None = None): ...

    with pytest.raises(TypeError, match="whole annotation"):
        tool(mine)


def test_the_users_own_class_is_never_looked_into():
    @dataclass
    class Account:
        session: "OnlyForTypeCheckers"  # noqa: F821

    def mine(user: AppUser[Account]): ...

    assert tool(mine).signature.user_parameters == ["user"]


def test_a_default_reaches_the_function_as_the_very_same_object():
    table, cursor = {}, iter([1])

    @tool
    def save(key, table=table, cursor=cursor):
        table[key] = next(cursor)

    save.invoke(parsed(save, key="a", table=None))
    assert table == {"a": 1} and "cursor" not in save.parameters["properties"]


@tool
def pay(account: int = 0, amount: Decimal = Decimal(0), mass: float = 0, others=None): ...


@pytest.mark.parametrize(
    ("text", "origin", "expected"),
    [
        ('{"account": 1234567890123456789}', "direct", 1234567890123456789),
        ('{"others": [1234567890123456789]}', "direct", [1234567890123456789]),
        ('{"account": 9007199254740991}', "programmatic", 2**53 - 1),
        ('{"amount": 12345678901234567.89}', "direct", Decimal("12345678901234567.89")),
        ('{"mass": 1000000000000000000}', "programmatic", 1e18),
        ('{"mass": 3.14159265358979323846}', "direct", 3.141592653589793),
    ],
)
def test_a_long_number_arrives_as_its_parameter_asks(text, origin, expected):
    [name] = json.loads(text)
    assert pay.signature.parse(text, origin)[name] == expected


@pytest.mark.parametrize(
    ("text", "origin", "reason"),
    [
        ('{"account": 1234567890123456800}', "programmatic", "account: JavaScript may have"),
        ('{"amount": 1234567890123456800}', "programmatic", "amount: JavaScript may have"),
        ('{"others": {"ids": [1.2e+21]}}', "programmatic", r"others.ids\[0\]: JavaScript"),
        ('{"others": 12345678901234567.89}', "direct", "others: a float would round"),
        ('{"account": 1, "account": 2}', "direct", "both named 'account'"),
    ],
)
def test_a_number_that_may_not_be_the_one_meant_is_refused(text, origin, reason):
    with pytest.raises(ValueError, match=reason):
        pay.signature.parse(text, origin)


def test_a_tuple_is_sent_with_items_and_keeps_its_order_and_length():
    @tool
    def near(
        point: tuple[float, float], stop: tuple[str, int] | None = None
    ) -> tuple[int, str]: ...

    point, stop = near.parameters["properties"].values()
    assert point["items"] == {"type": "number"}
    assert stop["anyOf"][0]["items"] == {"anyOf": [{"type": "string"}, {"type": "integer"}]}
    assert "items" in near.output_schema
    assert parsed(near, point=[1, 2.5], stop=["a", 1]) == {"point": (1, 2.5), "stop": ("a", 1)}
    for change in ({"point": [1, 2, 3]}, {"point": [1, "2"]}, {"stop": [1, "a"]}):
        with pytest.raises(ValueError, match=next(iter(change))):
            parsed(near, **{"point": [1, 2]} | change)
