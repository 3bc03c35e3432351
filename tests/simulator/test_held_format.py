"""Structured answers from an endpoint that, like Ollama, calls no tool under a `text.format`."""

import asyncio
import json

import agents
import openai
import pytest
from mock_endpoint import model, reply
from pydantic import BaseModel
from support import QUESTION, STOCK_TOOLS, says
from werkzeug.test import Client

from ptclab import Task, compare, connect, definitions, equals, run
from ptclab.simulator import RealModel, Simulator
from ptclab.simulator.service.web import application

LEFT = equals({"left": 11})
TEXT = {"format": LEFT.format}


def holding_turns_to_the_format(answer, **program):
    """Unconstrained, it writes a program and then `answer`. Under a format, it can only answer."""
    unconstrained = model(answer=answer, **program)

    def respond(request):
        if request.json["text"]["format"]["type"] == "text":
            return unconstrained(request)
        if request.json["input"][-1].get("role") == "assistant":
            return reply({"error": {"message": "Cannot continue a message."}}, 400)
        return model(code=None, answer='{{"left": {printed}}}')(request)

    return respond


@pytest.mark.parametrize(
    "answer",
    ['{{"left": {printed}}}', ' {{"left": {printed}}}\n', '```json\n{{"left": {printed}}}\n```\n'],
)
def test_the_model_can_call_tools_and_an_answer_that_fits_costs_no_extra_turn(endpoint, answer):
    seen = endpoint(holding_turns_to_the_format(answer))
    done = run(*connect(), QUESTION, STOCK_TOOLS, text=TEXT, instructions="Be brief.")
    assert (done.answer, done.model_turns, len(seen)) == ('{"left": 11}', 2, 2)
    for request in seen:
        own, *_, schema = request.json["input"][0]["content"].splitlines()
        assert (own, json.loads(schema)) == ("Be brief.", LEFT.format["schema"])


@pytest.mark.parametrize(
    "answer",
    [
        "{printed} are left.",
        '{{"units": {printed}}}',
        '{{"left": "{printed}"}}',
        '{{"left": NaN}}',
        '{{"left": "\\ud83d"}}',
        'So: {{"left": {printed}}}',
    ],
)
def test_any_other_answer_is_asked_for_again_under_the_format_in_a_counted_turn(endpoint, answer):
    seen = endpoint(holding_turns_to_the_format(answer))
    done = run(*connect(), QUESTION, STOCK_TOOLS, text=TEXT)
    assert (done.answer, done.model_turns, len(seen)) == ('{"left": 11}', 3, 3)
    assert [request.json["text"] == TEXT for request in seen] == [False, False, True]


def test_an_endpoint_that_ignores_the_format_is_asked_again_only_once(endpoint):
    seen = endpoint(model())
    done = run(*connect(), QUESTION, STOCK_TOOLS, text=TEXT)
    assert (done.answer, len(seen)) == ("11 units are left.", 3)


@pytest.mark.parametrize(
    "response",
    [
        {"status": "completed", "content": [{"type": "refusal", "refusal": "No."}]},
        {"status": "incomplete", "content": [{"type": "output_text", "text": '{"le'}]},
    ],
)
def test_a_refusal_or_an_answer_that_was_cut_off_stays_the_last_word(endpoint, response):
    message = {"type": "message", "role": "assistant", "content": response["content"]}
    endpoint(lambda _: reply({"status": response["status"], "output": [message]}))
    client, name = connect()
    tools = definitions(STOCK_TOOLS)
    output = client.responses.create(model=name, input=QUESTION, tools=tools, text=TEXT).output
    assert [item.phase for item in output] == ["final_answer"]


def test_a_comparison_grades_such_a_model_by_what_its_program_found(endpoint):
    endpoint(holding_turns_to_the_format("{printed} are left."), key="")
    task = Task("left", QUESTION, STOCK_TOOLS, LEFT)
    assert list(compare(*connect(), [task], modes=["programmatic"]).correct) == [True]


def test_a_schema_that_cannot_be_used_is_refused_before_anything_is_spent(endpoint):
    seen = endpoint(model())
    client, name = connect()
    text = {"format": {"type": "json_schema", "name": "n", "schema": {"type": "nonsense"}}}
    with pytest.raises(openai.BadRequestError, match="Invalid schema"):
        client.responses.create(
            model=name, input=QUESTION, tools=definitions(STOCK_TOOLS), text=text
        )
    assert not seen


@pytest.mark.parametrize(("azure", "tools"), [(True, STOCK_TOOLS), (False, [])])
def test_the_format_goes_unchanged_to_azure_and_wherever_there_is_no_tool(endpoint, azure, tools):
    seen = endpoint(model(answer="{{}}"), azure=azure, runtime="local")
    client, name = connect()
    client.responses.create(
        model=name, input=QUESTION, tools=definitions(tools, "parallel"), text=TEXT
    )
    assert seen[0].json["text"] == TEXT
    assert "instructions" not in seen[0].json


class Left(BaseModel):
    left: int


def answering_in_prose_unless_held(request):
    is_held = request.json["text"]["format"]["type"] != "text"
    message = says('{"left": 11}' if is_held else "11 are left.")
    usage = {"input_tokens": 30, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 8}}
    return reply({"status": "completed", "output": [message], "usage": usage})


def test_one_parse_with_tools_gets_its_object_and_the_tokens_of_both_turns(endpoint):
    endpoint(answering_in_prose_unless_held)
    client, name = connect()
    tools = definitions(STOCK_TOOLS)
    response = client.responses.parse(model=name, input=QUESTION, tools=tools, text_format=Left)
    assert (response.output_parsed, response.output_text) == (Left(left=11), '{"left": 11}')
    usage = response.usage
    assert (usage.input_tokens, usage.output_tokens, response.extra_turns) == (60, 10, 1)
    assert usage.input_tokens_details.cached_tokens == 16


def forwarded(request, app):
    return Client(app).post(request.path, json=request.json)


def test_an_agent_with_an_output_type_gets_its_object(serve):
    @agents.function_tool(allowed_callers=["programmatic"])
    def count() -> Left:
        return Left(left=11)

    code = "text((await tools.count({})).left)"
    server = serve(holding_turns_to_the_format("{printed} are left.", code=code))
    upstream = openai.OpenAI(base_url=server.url, api_key="unused")
    app = application(Simulator(RealModel(upstream, "small")))
    runtime = serve(lambda request: forwarded(request, app))

    async def answer():
        async with openai.AsyncOpenAI(base_url=f"{runtime.url}/v1", api_key="unused") as client:
            agent = agents.Agent(
                name="Shop",
                model=agents.OpenAIResponsesModel("any", client),
                tools=[count, agents.ProgrammaticToolCallingTool()],
                output_type=Left,
            )
            config = agents.RunConfig(tracing_disabled=True)
            return (await agents.Runner.run(agent, "Count", run_config=config)).final_output

    assert asyncio.run(answer()) == Left(left=11)
