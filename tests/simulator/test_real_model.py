"""The local runtime in front of a mock of another Responses endpoint."""

import asyncio
import json
import threading
import time

import agents
import httpx2
import openai
import pytest
from pydantic import BaseModel
from support import QUESTION, STOCK_TOOLS, replayed, reply_to, scripted
from werkzeug.serving import make_server

from ptclab import RunError, definitions, resume, run, tool
from ptclab.connection.client import local_client
from ptclab.course import get_demand, get_inventory
from ptclab.simulator import RealModel, Simulator
from ptclab.simulator.models.real_request import declaration
from ptclab.simulator.sandbox.runtime import RUNTIME
from ptclab.simulator.service.web import application

KEY = "sk-made/up-key"
FORCE = {"type": "programmatic_tool_calling"}
TOOLS = definitions(STOCK_TOOLS)
ASKED = [{"type": "message", "role": "user", "content": QUESTION}]
LEFT = """
const stock = await tools.get_inventory({sku: "sku_123"});
const demand = await tools.get_demand({sku: "sku_123"});
text(stock.available_units - demand.requested_units);""".strip()


def calls(name, arguments):
    """Like some real servers, the mock gives every call the same ids."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"type": "function_call", "id": "fc_0", "call_id": "0", "name": name, "arguments": text}


def writes(code):
    return calls("run_javascript", {"code": code})


def says(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": "msg_0", "role": "assistant", "content": content}


def bridged(*replies):
    """A client of the local runtime, and the bodies that the runtime sends upstream."""
    upstream, sent = scripted(*replies, key=KEY)
    return local_client(Simulator(RealModel(upstream, "small"))).with_options(max_retries=0), sent


def ask(client, history=ASKED, tools=TOOLS, **options):
    return client.responses.create(model="any", input=history, tools=tools, store=False, **options)


def kinds(items):
    return [item["type"] for item in items]


def outputs(body):
    return [item["output"] for item in body["input"] if item["type"] == "function_call_output"]


def test_a_turn_is_one_upstream_request_and_a_resume_is_none():
    def billed(output, tokens):
        usage = {"input_tokens": tokens, "output_tokens": 7, "total_tokens": tokens + 7}
        return {"status": "completed", "output": output, "usage": usage}

    client, sent = bridged(billed([writes(LEFT)], 100), billed([says("11 left")], 200))
    done = run(client, "any", QUESTION, STOCK_TOOLS)
    assert (done.answer, done.model_turns, len(sent)) == ("11 left", 2, 2)
    assert [exchange.usage.input_tokens for exchange in done.exchanges] == [100, 0, 200]
    assert (done.local_runtime, done.simulated) == (True, False)
    assert kinds(done.exchanges[0].output) == ["reasoning", "program", "function_call"]
    *_, program, result = sent[1]["input"]
    assert json.loads(program["arguments"]) == {"code": LEFT}
    assert (result["call_id"], result["output"]) == (program["call_id"], "11")
    assert outputs(sent[1]) == ["11"]  # the program's own calls are not shown


def test_direct_tools_and_options_pass_through():
    direct = get_demand.definition("parallel")
    options = {
        "temperature": 0.25,
        "reasoning": {"effort": "low"},
        "max_output_tokens": 16,
        "tool_choice": {"type": "function", "name": "get_demand"},
        "text": {"verbosity": "low"},
    }
    client, sent = bridged([says("word " * 99)])
    tools = [TOOLS[0], direct, FORCE]
    assert ask(client, tools=tools, instructions="Be brief.", **options).status == "completed"
    assert sent[0]["input"][0]["content"].startswith("Be brief.\n\n")
    assert sent[0].items() >= (options | {"model": "small", "store": False}).items()
    offered, run_javascript = sent[0]["tools"]
    assert offered["parameters"] == direct["parameters"]
    assert offered.keys() == {"type", "name", "description", "parameters", "strict"}
    assert run_javascript["name"] == "run_javascript"
    assert "available_units: number" in json.dumps(sent[0])


def test_a_request_without_tools_gains_nothing():
    client, sent = bridged([says("Hello")])
    assert client.responses.create(model="any", input=QUESTION).output_text == "Hello"
    assert sent[0]["input"] == ASKED
    assert "tools" not in sent[0]


@pytest.mark.parametrize("extra", [{"encrypted_content": "secret"}, {}])
def test_reasoning_goes_back_as_it_came_with_the_item_that_followed_it(extra):
    thought = {
        "type": "reasoning",
        "id": "rs_9",
        "summary": [{"type": "summary_text", "text": "Hm"}],
    }
    client, sent = bridged([thought | extra, writes(LEFT)], [says("11")])
    done = run(client, "any", QUESTION, STOCK_TOOLS)
    assert done.exchanges[0].output[0].items() >= extra.items()
    reasoning, program, _ = sent[1]["input"][-3:]
    assert (reasoning, program["id"]) == (thought | extra, "fc_0")


@pytest.mark.parametrize("turn", [[writes("oops(")], [writes("text(1)")], [], [says("")]])
def test_max_turns_bounds_upstream_requests_whatever_the_model_does(turn):
    client, sent = bridged([writes(LEFT)], *[turn] * 9)
    with pytest.raises(RunError, match="max_turns=3"):
        run(client, "any", QUESTION, STOCK_TOOLS, max_turns=3)
    assert len(sent) == 3


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        (writes("1;\nrequire('fs')"), "require is not defined (line 2"),
        (writes("1 + 1"), "printed nothing"),
        (writes("await tools.nope({})"), "no tool named nope"),
        (calls('no"pe', {}), "is not a function"),
        (calls("run_javascript", '{"code": "text(1'), "Expected JSON"),
        (calls("run_javascript", {"code": 7}), "Expected JSON"),
        (calls("run_javascript", '{"code": "\\ud83d"}'), "Expected JSON"),
        (calls("run_javascript", "[" * 5000), "Expected JSON"),
        (calls("get_inventory", "{sku"), "SyntaxError"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_goes_back_to_the_model_which_may_repair_it(mistake, reason):
    client, sent = bridged([mistake], [writes(LEFT)], [says("11")])
    assert run(client, "any", QUESTION, STOCK_TOOLS).answer == "11"
    first, second = outputs(sent[2])
    assert reason in first
    assert second == "11"


@pytest.mark.parametrize("call", [calls("get_demand", {"sku": "a"}), calls("run_javascript", "{")])
def test_a_program_that_the_runtime_wrote_says_so_but_not_to_the_model(call):
    client, sent = bridged([call], [writes("text(1)")], [says("1")])
    done = run(client, "any", QUESTION, [tool(lambda sku: 1, name="get_demand")])
    codes = [item["code"] for item in done.items if item["type"] == "program"]
    assert ["not by the model" in code for code in codes] == [True, False]
    assert "not by the model" not in json.dumps(sent)


def test_a_tool_for_programs_is_never_called_directly():
    client, _ = bridged(*[[calls("get_inventory", {"sku": "sku_123"})]] * 2)
    assert replayed(ask(client))[-1]["caller"]["type"] == "program"
    assert "function_call" not in kinds(replayed(ask(client, tools=TOOLS[:-1])))


def test_several_programs_run_beside_a_direct_call_and_every_id_is_unique():
    tools = [TOOLS[0], get_demand.definition("parallel"), FORCE]
    twice = 'for (const sku of ["a", "b"]) text((await tools.get_inventory({sku})).n)'
    once = 'text((await tools.get_inventory({sku: "c"})).n)'
    turn = [says("Wait"), writes(twice), calls("get_demand", "{bad"), writes(once), writes(once)]
    client, sent = bridged(turn, [says("done")])
    history, answers = list(ASKED), iter(range(9))
    for _ in range(3):
        output = replayed(ask(client, history, tools))
        made = [item for item in output if item["type"] == "function_call"]
        history += output + [reply_to(item, json.dumps({"n": next(answers)})) for item in made]

    assert [i["phase"] for i in history if i.get("role") == "assistant"] == [
        "commentary",
        "final_answer",
    ]
    assert sorted(outputs(sent[1])) == ["1\n4", "2", "3", '{"n": 0}']
    for items in (history, sent[1]["input"]):
        ids = [item["id"] for item in items if "id" in item]
        ids += [i["call_id"] for i in items if i["type"] in ("function_call", "program")]
        assert len(set(ids)) == len(ids)


def test_the_same_request_twice_gives_new_ids():
    client, _ = bridged([writes(LEFT)], [writes(LEFT)])
    first, second = ask(client), ask(client)
    assert first.id != second.id
    assert first.output[-1].call_id != second.output[-1].call_id


def test_a_program_has_the_real_time_and_fresh_dice_and_can_still_be_rebuilt():
    code = (
        "const sku = `${Date.now()} ${Math.random()}`; await tools.get_inventory({sku}); text(sku)"
    )
    client, sent = bridged([writes(code)], [writes(code)])
    before = time.time()
    first, second = replayed(ask(client)), replayed(ask(client))
    seen = [json.loads(output[-1]["arguments"])["sku"] for output in (first, second)]
    assert before - 1 < int(seen[0].split()[0]) / 1000 <= time.time()
    assert seen[0].split()[1] != seen[1].split()[1]

    RUNTIME.close()
    another, sent = bridged([says("done")])
    ask(another, [*ASKED, *first, reply_to(first[-1], "{}")])
    assert outputs(sent[0]) == [seen[0]]


def test_an_upstream_failure_after_a_program_repeats_no_tool_call():
    broken = httpx2.Response(400, json={"error": {"message": "Try later"}})
    client, sent = bridged([writes(LEFT)], broken, [says("11")])
    with pytest.raises(RunError, match="Try later") as stopped:
        run(client, "any", QUESTION, STOCK_TOOLS)
    RUNTIME.close()
    done = resume(client, stopped.value.run, STOCK_TOOLS)
    assert [call.name for call in done.calls] == ["get_inventory", "get_demand"]
    assert (done.answer, sent[1]) == ("11", sent[2])


def test_an_upstream_error_arrives_as_it_is_but_for_the_key():
    error = {"message": f"Slow down, {KEY}", "code": "rate_limit_exceeded", "more": [1]}
    headers = {"retry-after-ms": "250", "x-should-retry": "true", "set-cookie": "a=b"}
    text = json.dumps({"error": error}).replace("/", "\\/")
    client, sent = bridged(httpx2.Response(429, text=text, headers=headers))
    with pytest.raises(openai.RateLimitError) as raised:
        ask(client)
    assert raised.value.body == error | {"message": "Slow down, [hidden]"}
    assert [raised.value.response.headers.get(name) for name in headers] == ["250", "true", None]
    assert len(sent) == 1


@pytest.mark.parametrize(
    ("reply", "status", "words"),
    [
        (httpx2.Response(404, text="404 page not found"), 404, "404 page not found"),
        (httpx2.Response(401, text="x" * 495 + KEY), 401, "xxx"),
        (httpx2.Response(400, json={"error": f"bad {KEY}"}), 400, "bad [hidden]"),
        (httpx2.Response(422, json={"detail": "no such field"}), 422, "no such field"),
        (httpx2.Response(200, text="<html>"), 502, "not from the Responses API"),
        ({"choices": []}, 502, "not from the Responses API"),
        ([None], 502, "not from the Responses API"),
        (httpx2.ConnectError("refused"), 502, "No reply from the model at 127.0.0.1: refused"),
        (httpx2.ReadTimeout("slow"), 504, "did not answer in time"),
    ],
)
def test_other_upstream_faults_are_named(reply, status, words):
    client, _ = bridged(reply)
    with pytest.raises(openai.APIStatusError) as raised:
        ask(client)
    assert raised.value.status_code == status
    assert words in raised.value.response.text
    assert KEY[:5] not in raised.value.response.text


def test_a_turn_that_did_not_complete_says_why_and_runs_nothing():
    ending = {"status": "failed", "error": {"code": "server_error", "message": f"Oh, {KEY}"}}
    client, _ = bridged(ending | {"output": [writes(LEFT)]})
    response = ask(client)
    assert (response.status, response.error.message, response.output) == (
        "failed",
        "Oh, [hidden]",
        [],
    )


@pytest.mark.parametrize("obeyed", [writes(LEFT), says(json.dumps({"code": LEFT}))])
def test_tool_choice_forces_a_program_by_either_means_until_one_completes(obeyed):
    client, sent = bridged([says("No")], [obeyed], [says("11")])
    history = list(ASKED)
    while (response := ask(client, history, tool_choice=FORCE)).output_text != "11":
        made = [item for item in replayed(response) if item["type"] == "function_call"]
        result = json.dumps({"available_units": 42, "requested_units": 31})
        history += replayed(response) + [reply_to(item, result) for item in made]
    for forced in sent[:2]:
        assert forced["tool_choice"] == {"type": "function", "name": "run_javascript"}
        assert forced["text"]["format"]["schema"]["required"] == ["code"]
    assert not {"text", "tool_choice"} & sent[2].keys()
    assert outputs(sent[2])[-1] == "11"


def test_a_stored_program_resumes_in_a_stream():
    client, sent = bridged([writes('text(await tools.get_demand({sku: "a"}))')], [says("All done")])
    first = client.responses.create(model="any", input=QUESTION, tools=TOOLS)
    reply = reply_to(replayed(first)[-1], '{"n": 1}')
    with client.responses.stream(
        model="any", input=[reply], tools=TOOLS, previous_response_id=first.id
    ) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
    assert "".join(deltas) == "All done"
    assert outputs(sent[1]) == ['{"n":1}']
    assert ASKED[0] in sent[1]["input"]
    assert not {"stream", "previous_response_id"} & sent[1].keys()


def test_a_program_left_behind_by_a_new_question_still_has_an_output():
    client, sent = bridged([writes(LEFT)], [says("Hello")])
    first = replayed(ask(client))
    ask(client, [*ASKED, *first, reply_to(first[-1], "{}"), {"role": "user", "content": "Hi"}])
    assert outputs(sent[1]) == ["The program was stopped before it finished."]


@pytest.mark.parametrize(
    "search", [calls("load_tools", {"names": ["get_demand", "nope"]}), calls("get_demand", {})]
)
def test_deferred_tools_are_loaded_by_a_plain_function(search):
    code = 'text(await tools.get_demand({sku: "sku_123"}))'
    client, sent = bridged([search], [writes(code)], [says("31")])
    done = run(client, "any", QUESTION, [get_inventory.deferred(), get_demand.deferred()])
    assert kinds(done.exchanges[0].output) == ["tool_search_call", "tool_search_output"]
    assert ["requested_units" in json.dumps(body) for body in sent[:2]] == [False, True]
    assert "available_units" not in json.dumps(sent)
    assert outputs(sent[2]) == ["Loaded: get_demand.", '{"requested_units":31,"sku":"sku_123"}']
    assert {tool["type"] for body in sent for tool in body["tools"]} == {"function"}


def test_the_clients_own_run_javascript_keeps_its_name():
    own = {"type": "function", "name": "run_javascript", "parameters": {"type": "object"}}
    client, sent = bridged([writes("text(1)")])
    assert kinds(replayed(ask(client, tools=[own, FORCE]))) == ["function_call"]
    assert [tool["name"] for tool in sent[0]["tools"]] == ["run_javascript", "run_javascript_"]


def test_declarations_show_every_kind_of_schema():
    node = {"properties": {"next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}}}
    fields = {
        "day": {"type": "string", "format": "date"},
        "a b": {"enum": ["é", 2], "description": "Two\nlines"},
        "ids": {"type": ["array", "null"], "items": {"type": "integer"}},
        "head": {"$ref": "#/$defs/Node"},
    }
    takes = {"type": "object", "properties": fields, "required": ["day"], "$defs": {"Node": node}}
    tool = {"name": "look-up", "description": "Find\nit.", "parameters": takes}
    assert declaration(tool).splitlines() == [
        "type Node = {next?: Node | null};",
        "// Find",
        "// it.",
        'await tools["look-up"]({day: string /* date */, "a b"?: "é" | 2 /* Two lines */, '
        "ids?: Array<number> | null, head?: Node}) // string",
    ]


@pytest.mark.parametrize("streamed", [False, True])
def test_the_agents_sdk_runs_a_repair_over_http(streamed):
    class Stock(BaseModel):
        units: int

    @agents.function_tool(allowed_callers=["programmatic"])
    def count(sku: str) -> Stock:
        return Stock(units=len(sku))

    code = 'text((await tools.count({sku: "four"})).units)'
    upstream, sent = scripted([writes("oops(")], [writes(code)], [says("4 units")])
    server = make_server("127.0.0.1", 0, application(Simulator(RealModel(upstream, "small"))))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    async def answer():
        url = f"http://127.0.0.1:{server.port}/openai/v1/"
        async with openai.AsyncOpenAI(base_url=url, api_key="unused") as client:
            agent = agents.Agent(
                name="Shop",
                model=agents.OpenAIResponsesModel("any", client),
                tools=[count, agents.ProgrammaticToolCallingTool()],
            )
            config = agents.RunConfig(tracing_disabled=True)
            if not streamed:
                return (await agents.Runner.run(agent, "Count", run_config=config)).final_output
            result = agents.Runner.run_streamed(agent, "Count", run_config=config)
            async for _ in result.stream_events():
                pass
            return result.final_output

    try:
        assert asyncio.run(answer()) == "4 units"
    finally:
        server.shutdown()
    assert outputs(sent[2])[-1] == "4"


def test_a_namespace_hides_its_functions_until_it_is_loaded():
    hidden = get_demand.definition("parallel") | {"defer_loading": True}
    group = {"type": "namespace", "name": "sales", "description": "On sales", "tools": [hidden]}
    tools = [group, {"type": "tool_search"}]
    client, sent = bridged([calls("load_tools", {"names": ["sales"]})], [calls("get_demand", {})])
    found = replayed(ask(client, tools=tools))
    assert "sales: On sales" in json.dumps(sent[0])
    assert "get_demand" not in json.dumps(sent[0])
    assert ask(client, ASKED + found, tools).output[0].namespace == "sales"
    assert outputs(sent[1]) == ["Loaded: get_demand."]
    assert [tool["name"] for tool in sent[1]["tools"]] == ["get_demand"]


def test_the_clients_time_out_applies_upstream():
    waits = []

    def handle(request):
        waits.append(request.extensions["timeout"]["read"])
        return httpx2.Response(200, json={"output": [says("Hello")]})

    http = httpx2.Client(transport=httpx2.MockTransport(handle))
    upstream = openai.OpenAI(base_url="http://127.0.0.1/v1/", api_key=KEY, http_client=http)
    ask(local_client(Simulator(RealModel(upstream, "small"))), timeout=7)
    assert waits == [7]


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("text(42, {n: 31})", '42 {"n":31}'),
        ("[7, 8].forEach(text)", "7\n8"),
        ("console.log('a', 1)", "a 1"),
    ],
)
def test_every_value_that_the_model_meant_to_print_is_printed(code, printed):
    client, _ = bridged([writes(code)])
    assert ask(client).output[-1].result == printed


def test_an_endpoint_that_obeys_both_the_choice_and_the_schema_runs_one_program():
    client, _ = bridged([says(json.dumps({"code": LEFT})), writes(LEFT)])
    output = replayed(ask(client, tool_choice=FORCE))
    assert kinds(output) == ["message", "reasoning", "program", "function_call"]
