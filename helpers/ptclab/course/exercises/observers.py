"""Ways to try an answer that several lessons share: on the simulator, as a program, as a tool."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from openai import APIStatusError, OpenAI

from ...connection.client import SIMULATED_MODEL, local_client
from ...loop.trace import Item, RunError
from ...simulator import Plan, ScriptedModel, Simulator
from ...tools.record import AnyTool, Tool
from ..offline import scripted
from ..plans import PLANS
from ..programs import run_program
from .exercise import Words, result_of
from .trial import quote_line, stop

MAX_REQUESTS = 40
MAX_REPEATS = 8
MAX_PROGRAM_CALLS = 100
ACCEPTED = Words("something that the simulator accepts")
REFUSED_ARGUMENTS = Words("the arguments are refused before the function runs")


class RecordingSimulator(Simulator):
    """A simulator that keeps each request's body, and stops a loop that gets nowhere."""

    def __init__(
        self,
        plans: Sequence[Plan] = (),
        habits: Sequence[str] = (),
        edit: Callable[[Item], Item] = lambda response: response,
    ) -> None:
        super().__init__(ScriptedModel([*plans, *PLANS], habits))
        self.bodies: list[Item] = []
        self.client = local_client(self)
        self._edit = edit

    def respond(self, body: Item, *arguments: Any, **options: Any) -> Item:
        self.bodies.append(body)
        if self.bodies.count(body) == MAX_REPEATS:
            stop(f"it sent the same request {MAX_REPEATS} times, so its loop gets no further")
        if len(self.bodies) == MAX_REQUESTS:
            stop(f"it sent {MAX_REQUESTS} requests, far more than this case needs")
        return self._edit(super().respond(body, *arguments, **options))


def post(client: OpenAI, **body: object) -> Item:
    """Send a request, and return the response as JSON. This is faster than `responses.create`."""
    defaults = {
        "model": SIMULATED_MODEL,
        "store": False,
        "include": ["reasoning.encrypted_content"],
    }
    response: Any = client.post("/responses", body=defaults | body, cast_to=object)
    return dict(response)


def refusal(error: APIStatusError) -> Words:
    message = error.body.get("message") if isinstance(error.body, dict) else error.message
    return Words(f"the simulator refuses it: {message}")


def sent_to_simulator(**body: object) -> Words:
    """Return ACCEPTED, or the reason why this request cannot be sent."""
    try:
        json.dumps(body, allow_nan=False)
    except (TypeError, ValueError) as error:
        return Words(f"it cannot be sent as JSON: {error}")
    try:
        post(scripted()[0], **body)
    except APIStatusError as error:
        return refusal(error)
    return ACCEPTED


def is_list_of_dicts(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def brief(item: Item) -> Words:
    """Name an item by its type, since a whole one is too long to read in a list."""
    return Words(
        f"{item.get('type')} with a caller" if item.get("caller") else str(item.get("type"))
    )


def parsed(text: object) -> object:
    if not isinstance(text, str):
        return Words(f"{type(text).__name__}, not text")
    try:
        return json.loads(text, parse_constant=Words)  # NaN and Infinity, as JavaScript spells them
    except ValueError:
        return text


def at_most(limit: int, count: int) -> Words:
    return Words(f"at most {limit}" if count <= limit else str(count))


def run_javascript(
    code: str, tools: Sequence[AnyTool], **constants: object
) -> tuple[object, list[list[str]]]:
    """Return what the program printed or why it failed, and the tools called in each pause."""
    code = code.strip()
    try:
        done = run_program(code, tools, constants=constants, max_calls=MAX_PROGRAM_CALLS, threads=0)
    except RunError as error:
        if len(error.run.calls) > MAX_PROGRAM_CALLS:
            stop(f"it made over {MAX_PROGRAM_CALLS} calls, as a loop that never ends does")
        return Words(f"the run stops: {error}"), []
    pauses = [[call.name for call in each.calls] for each in done.exchanges if each.calls]
    output = next(item for item in done.items if item["type"] == "program_output")
    if output["status"] != "completed":
        return _failure(output["result"], code), []
    if not output["result"]:
        return Words("nothing was printed: a program prints with text(…)"), pauses
    printed = parsed(output["result"])
    return Words("null") if printed is None else printed, pauses


def _failure(reason: str, code: str) -> Words:
    if limit := re.search(r"exceeded the (time |memory )?limit[^.\n]*", reason):
        stop(f"it {limit[0]}, as a loop that never ends does")
    # What a program printed before it failed comes first in its output, on lines of its own.
    label = "the program fails, with this output:\n" if "\n" in reason else "the program fails: "
    place = re.search(r" \(line (\d+)[^)]*\)", reason)
    if not place:
        return Words(label + reason)
    number = int(place[1])
    source = "".join(code.splitlines()[number - 1 : number])
    return Words(label + reason.replace(place[0], ""), quote_line(number, source))


def call_as_tool(answer: Any, **arguments: object) -> object:
    """Check the arguments, run the tool and read its result, as `run` would."""
    if not isinstance(answer, Tool):
        result = result_of(answer, *arguments.values())
        untouched = isinstance(result, NotImplementedError)
        return result if untouched else Words("a plain function, which is not a tool")
    try:
        checked = answer.signature.parse(json.dumps(arguments))
    except ValueError as error:
        return Words(REFUSED_ARGUMENTS.text, f"the check of the arguments: {error}")
    result = answer.invoke(checked, None)
    return None if result is None else json.loads(answer.signature.serialise(result))
