import asyncio
import contextvars
import inspect
import json
import pickle
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import fields

import httpx2
import pytest
from openai import AsyncOpenAI, OpenAI
from openai.types.responses import ResponseOutputText
from support import PROGRAM, QUESTION, STOCK_TOOLS, call, says, scripted

from ptclab import RunError, connect, resume, run, tool
from ptclab.course import SHOP_TOOLS, fenced, get_inventory, run_program
from ptclab.loop.policy import Policy
from ptclab.simulator import VARIED, Plan, Program

TWELVE = "let n = 0; for (let i = 0; i < 12; i++) n += (await tools.get_inventory({sku: 'sku_123'})).available_units; text(n)"
REFUSAL = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "refusal", "refusal": "No."}],
}
ENDED = {"type": "program_output", "call_id": "call_program", "status": "completed", "result": "42"}


@pytest.mark.parametrize(
    ("mode", "requests", "turns"), [("programmatic", 3, 2), ("parallel", 2, 2), ("plain", 3, 3)]
)
def test_the_inventory_example_in_each_mode(client, mode, requests, turns):
    done = run(client, "m", QUESTION, STOCK_TOOLS, mode=mode)
    assert "11 units are left" in done.answer
    assert (done.requests, done.model_turns, done.refusal) == (requests, turns, None)
    frame = done.to_frame()
    assert list(frame[frame.event == "result"].model_saw) == [mode != "programmatic"] * 2


def test_items_are_replayed_unchanged_with_the_caller_copied():
    output = [
        {"type": "from_the_future", "x": None},
        call("get_inventory", sku="sku_123") | {"async": False},
    ]
    client, bodies = scripted(output, [says("Done.")])
    run(client, "m", [{"role": "user", "content": "Hi"}], [get_inventory])
    assert bodies[1]["input"] == [
        {"type": "message", "role": "user", "content": "Hi"},
        *output,
        {
            "type": "function_call_output",
            "call_id": "c1",
            "output": '{"sku":"sku_123","available_units":42}',
            "caller": PROGRAM,
        },
    ]


@pytest.mark.parametrize(
    "responses",
    [
        [[says("Looking.", "commentary")], [says("Done.")]],
        [[says("Looking.", "commentary"), says("Done."), says("Bye.", "commentary")]],
        [[call("get_inventory", sku="sku_123")], [ENDED], [says("Done.")]],
        [[says("Looking.", None), call("get_inventory", sku="sku_123")], [says("Done.", None)]],
        [[call("get_inventory", sku="sku_123"), says("Too soon.")], [says("Done.")]],
        [[says("Looking.", None), ENDED], [], [says("Done.", None), {"type": "reasoning"}]],
    ],
)
def test_only_the_final_answer_ends_a_run(responses):
    client, bodies = scripted(*responses)
    assert run(client, "m", "Hi", [get_inventory]).answer == "Done."
    assert len(bodies) == len(responses)


def test_a_refusal_ends_a_run():
    done = run(scripted([REFUSAL])[0], "m", "Hi")
    assert (done.answer, done.refusal) == (None, "No.")


def test_a_model_with_every_habit_gives_the_same_answer(client):
    varied, _ = connect(offline=True, habits=VARIED, faults=["async_field", "bare_reasoning"])
    question = "Which of cus_3's orders are late, and where are they?"
    done = run(varied, "m", question, SHOP_TOOLS)
    assert done.answer == run(client, "m", question, SHOP_TOOLS).answer
    assert len(done.programs) == 2
    assert max(len(exchange.calls) for exchange in done.exchanges) == 1
    assert [item["type"] for item in done.exchanges[-3].output] == ["program_output"]


def test_resumes_are_not_model_turns():
    done = run_program(TWELVE, max_turns=2)
    assert (done.answer, done.requests, done.model_turns) == ("504", 13, 2)


@pytest.mark.parametrize("forever", [[says("Hm.", "commentary")], [], [ENDED]])
def test_a_model_that_makes_no_progress_is_not_asked_for_ever(forever):
    client, bodies = scripted(*[forever] * 50)
    with pytest.raises(RunError, match="5 responses in a row"):
        run(client, "m", "Hi")
    assert len(bodies) == 5


def test_a_model_that_never_answers_meets_the_turn_budget():
    client, bodies = scripted(
        *[[call("get_inventory", f"c{n}", None, sku="sku_123")] for n in range(50)]
    )
    with pytest.raises(RunError, match="max_turns=20"):
        run(client, "m", "Hi", [get_inventory], mode="plain")
    assert len(bodies) == 20


def test_stop_if_is_asked_before_results_are_sent():
    client, bodies = scripted([call("get_inventory", sku="sku_123")])
    with pytest.raises(RunError, match="Enough"):
        run(
            client,
            "m",
            "Hi",
            iter([get_inventory]),
            stop_if=lambda r: any(c.output for c in r.calls) and "Enough",
        )
    assert len(bodies) == 1


def test_resume_can_change_a_request_option(client):
    with pytest.raises(RunError, match="max_output_tokens") as raised:
        run(client, "m", QUESTION, STOCK_TOOLS, max_output_tokens=16)
    stopped = pickle.loads(pickle.dumps(raised.value)).run
    assert "11 units" in resume(client, stopped, STOCK_TOOLS, max_output_tokens=4000).answer


@pytest.mark.parametrize(
    "reply", [{"status": "failed", "error": "boom"}, {"error": {"message": "boom"}}]
)
def test_an_oddly_shaped_failure_keeps_its_message(reply):
    with pytest.raises(RunError, match="boom"):
        run(scripted(reply)[0], "m", "Hi")


def test_a_fan_out_over_the_call_budget_runs_nothing():
    with pytest.raises(RunError, match="max_calls=500") as raised:
        run_program("await Promise.all(Array.from({length: 501}, () => tools.list_skus()))")
    assert {c.status for c in raised.value.run.calls} == {"not run"}


def test_calls_of_one_response_overlap_and_see_the_callers_context():
    everyone, tenant = threading.Barrier(30, timeout=20), contextvars.ContextVar("tenant")
    tenant.set(100)

    @tool
    def meet(n: int) -> int:
        everyone.wait()
        return n + tenant.get()

    done = run_program(
        "await Promise.all(Array.from({length: 30}, (_, n) => tools.meet({n})))", [meet], threads=30
    )
    assert [int(c.output) for c in done.calls] == list(range(100, 130))


def fan_out(count):
    calls = f"Array.from({{length: {count}}}, (_, n) => tools.work({{n}}))"
    return f"text((await Promise.all({calls})).reduce((sum, n) => sum + n))"


@pytest.mark.parametrize("settings", [{}, {"threads": 0, "tool_timeout": 5}])
def test_a_tool_can_share_a_plain_sqlite_cursor(settings):
    with closing(sqlite3.connect(":memory:")) as database:
        cursor = database.cursor()

        @tool
        def work(n: int) -> int:
            return cursor.execute("select ? + 1", [n]).fetchone()[0]

        assert run_program(fan_out(30), [work], **settings).answer == "465"


@pytest.mark.parametrize("settings", [{}, {"tool_timeout": 30}])
def test_calls_that_change_something_unmarked_lose_no_update(settings):
    stock, threads = {"units": 100}, set()

    @tool
    def work(n: int) -> int:
        threads.add(threading.current_thread())
        units = stock["units"]
        time.sleep(0.002)
        stock["units"] = units - 1
        return n

    run_program(fan_out(10), [work], **settings)
    assert stock["units"] == 90
    assert (threads == {threading.current_thread()}) == (not settings)


@pytest.mark.parametrize(
    ("bad", "cause", "words"),
    [
        (call("drop_tables", "c2"), "unknown tool", "drop_tables"),
        (call("get_inventory", "c2", caller=None, sku="sku_123"), "caller", "direct call"),
        (
            call("get_inventory", "c2", caller={"type": "direct"}, sku="sku_123"),
            "caller",
            "direct call",
        ),
        (call("get_inventory", "c2", sku=7), "arguments", "sku"),
        (call("get_inventory", "c2", sku="nope"), "tool", "LookupError"),
        (call("get_inventory", "c1", sku="sku_123"), "response", "repeat"),
    ],
)
def test_a_bad_call_stops_the_run_and_nothing_is_sent_for_it(bad, cause, words):
    client, bodies = scripted([call("get_inventory", sku="sku_123")], [bad])
    with pytest.raises(RunError, match=words) as raised:
        run(client, "m", "Hi", [get_inventory])
    assert raised.value.cause == cause
    assert "42" in raised.value.run.calls[0].output
    assert raised.value.run.to_frame().event.iloc[-1] == "stopped"
    assert len(bodies) == 2


def test_a_failed_program_is_traced_and_the_model_may_write_another():
    client, _ = scripted(
        [ENDED | {"status": "incomplete", "result": "TypeError"}],
        [call("get_inventory", sku="sku_123")],
        [ENDED, says("42")],
    )
    done = run(client, "m", "Hi", [get_inventory])
    assert (done.answer, *done.to_frame().iloc[0][["event", "detail"]]) == (
        "42",
        "failed",
        "TypeError",
    )


@pytest.mark.parametrize("mode", ["plain", "parallel", "programmatic"])
def test_a_plan_with_two_programs(mode):
    def twice():
        first = yield Program("text(await tools.get_inventory({sku: 'sku_123'}))")
        second = yield Program("text(await tools.get_demand({sku}))", sku=first["sku"])
        return str(first["available_units"] - second["requested_units"])

    done = run(*connect(offline=True, plans=[Plan("Go", twice)]), "Go", STOCK_TOOLS, mode=mode)
    assert (done.answer, len(done.calls)) == ("11", 2)


def test_a_conversation_can_be_continued(client):
    first = run(client, "m", QUESTION, STOCK_TOOLS)
    second = run(
        client,
        "m",
        [*first.items, {"role": "user", "content": QUESTION.replace("123", "103")}],
        STOCK_TOOLS,
    )
    assert "short" in second.answer
    assert (len(second.calls), len(second.programs), second.model_turns, second.bytes_read) == (
        2,
        1,
        2,
        31,
    )


def test_request_options_pass_through_and_a_forced_choice_applies_once():
    client, bodies = scripted([call("get_inventory", sku="sku_123")], [says("Done.")])
    run(
        client,
        "m",
        "Hi",
        [get_inventory],
        instructions="Be brief",
        include=["x"],
        tool_choice="required",
        extra_body={"novel": 1},
    )
    assert [body["tool_choice"] for body in bodies] == ["required", "auto"]
    for body in bodies:
        assert (body["instructions"], body["novel"], body["store"]) == ("Be brief", 1, False)
        assert body["include"] == ["reasoning.encrypted_content", "x"]


@pytest.mark.parametrize(
    "options",
    [
        {"stream": True},
        {"store": True},
        {"previous_response_id": "r"},
        {"extra_body": {"store": True}},
        {"mode": "fast"},
        {"max_turns": -1},
        {"authorise": print},
        {"approve": True},
        {"on_wait": None},
        {"authorize": asyncio.sleep},
        {"show_errors": "no"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_unusable_option_is_refused_before_any_request(options):
    client, bodies = scripted()
    with pytest.raises((ValueError, TypeError)):
        run(client, "m", "Hi", **options)
    assert bodies == []


@pytest.mark.parametrize(
    "reply",
    [httpx2.Response(200, html="<p>Sign in</p>"), {"hello": 1}, [{"type": "function_call"}]],
)
def test_a_reply_from_something_else_is_named(reply):
    with pytest.raises(RunError) as raised:
        run(scripted(reply)[0], "m", "Hi")
    assert raised.value.cause == "service"


def test_a_run_stopped_by_a_budget_continues_without_repeating(client):
    ran = []

    @tool
    def count(n: int) -> int:
        ran.append(n)
        return n

    with pytest.raises(RunError) as raised:
        run(
            client,
            "m",
            fenced("for (let n = 0; n < 6; n++) await tools.count({n}); text('ok')"),
            [count],
            max_calls=3,
        )
    for _ in range(2):  # as when a cell is run twice
        assert resume(client, raised.value.run, [count], max_calls=6).answer == "ok"
    assert ran == list(range(6))


SETTINGS = {
    "max_turns": 7,
    "max_calls": 8,
    "stop_if": lambda _: None,
    "threads": 9,
    "tool_timeout": 10,
    "retry_budget": 11,
    "on_wait": repr,
    "show_errors": True,
    "user": "me",
    "authorize": lambda *_: True,
    "approve": lambda _: True,
    "timeout": 12,
    "extra_headers": {"a": "b"},
    "extra_query": {"c": "d"},
}


def test_every_setting_is_a_named_keyword_that_reaches_the_policy():
    assert list(SETTINGS) == [field.name for field in fields(Policy)]
    for function in (run, resume):
        assert set(SETTINGS) < set(inspect.signature(function).parameters)
    client, _ = scripted([says("Done.")], [says("Done.")])
    given, plain = run(client, "m", "Hi", **SETTINGS), run(client, "m", "Hi")
    assert (given.policy, plain.policy) == (Policy(**SETTINGS), Policy())
    assert resume(client, given, []).policy == Policy(**SETTINGS)
    assert resume(client, plain, [], **SETTINGS).policy == Policy(**SETTINGS)


@pytest.mark.parametrize(
    ("typo", "near"),
    [("max_call", "max_calls"), ("instruction", "instructions"), ("authorise", "authorize")],
)
def test_a_mistyped_keyword_is_named_with_the_near_one(typo, near):
    client, bodies = scripted([says("Done.")])
    done = run(client, "m", "Hi")
    with pytest.raises(TypeError, match=f"{typo}=. Did you mean {near}="):
        run(client, "m", "Hi", **{typo: 1})
    with pytest.raises(TypeError, match=f"Did you mean {near}="):
        resume(client, done, [], **{typo: 1})
    assert len(bodies) == 1


def test_the_client_must_be_a_synchronous_one():
    with pytest.raises(TypeError, match="must be synchronous"):
        run(AsyncOpenAI(base_url="http://127.0.0.1/v1/", api_key="x"), "m", "Hi")
    with pytest.raises(TypeError, match="not a tuple"):
        run(scripted(), "m", "Hi")


@pytest.mark.parametrize(
    ("settings", "budget"),
    [
        ({"max_turns": 1}, "max_turns"),
        ({"max_calls": 0}, "max_calls"),
        ({"stop_if": lambda so_far: "max_turns" if so_far.calls else None}, "stop_if"),
    ],
)
def test_a_budget_is_told_by_data(settings, budget):
    with pytest.raises(RunError) as raised:
        run(scripted([call("get_inventory", sku="sku_123")])[0], "m", "Hi", STOCK_TOOLS, **settings)
    assert (raised.value.cause, raised.value.budget) == ("budget", budget)


def test_a_conversation_with_an_unanswered_call_is_refused_before_sending():
    client, bodies = scripted(
        [call("get_inventory", sku="sku_123"), call("get_demand", "c2", sku="?")]
    )
    with pytest.raises(RunError) as raised:
        run(client, "m", "Hi", STOCK_TOOLS)
    items = raised.value.run.items
    assert (items[-1]["type"], items[-1]["call_id"]) == ("function_call_output", "c1")
    with pytest.raises(ValueError, match=r"get_demand that has no output.*resume"):
        run(client, "m", [*items, {"role": "user", "content": "Well?"}], STOCK_TOOLS)
    assert len(bodies) == 1


@pytest.mark.parametrize(
    ("reply", "advised"),
    [
        ([{"type": "function_call", "call_id": "c1", "arguments": "{}"}], True),
        ([{"type": "function_call"}], True),
        ([call("programmatic_tool_calling", caller=None)], True),
        ([call("get_inventory", caller=None, sku="sku_123")], True),
        ([{"type": "program", "code": ""}, call("get_inventory", caller=None, sku="x")], False),
        ([call("made_up", caller=None)], False),
    ],
)
def test_an_endpoint_that_ignores_programs_is_pointed_to_the_local_runtime(reply, advised):
    with pytest.raises(RunError) as raised:
        run(scripted(reply)[0], "m", "Hi", STOCK_TOOLS, show_errors=advised)
    assert ("PTCLAB_RUNTIME=local" in str(raised.value)) == advised
    assert "stopped" in raised.value.run._repr_html_()


def test_the_trace_says_what_answered_what_was_loaded_and_that_nothing_was_printed():
    group = {"type": "namespace", "name": "stock", "tools": [{"type": "function", "name": "count"}]}
    loaded = {"type": "tool_search_output", "tools": [group, {"type": "function", "name": "other"}]}
    output = [loaded, ENDED | {"result": ""}, ENDED | {"result": "\ud83d"}, says("Done.")]
    reply = json.dumps({"status": "completed", "output": output, "runtime": "local"})
    as_sent = httpx2.Response(200, text=reply, headers={"content-type": "application/json"})
    done = run(scripted(as_sent)[0], "m", "Hi")
    page = done._repr_html_().encode().decode()
    assert "stock (count), other" in page and "Nothing was printed" in page
    assert "Local runtime" in done.summary()
    assert (done.bytes_read, done.no_plan) == (3, False)


def test_a_run_says_when_the_scripted_model_had_no_plan():
    reply = {"status": "completed", "output": [says("Sorry.")], "no_plan": True}
    assert run(scripted(reply)[0], "m", "Hi").no_plan
    assert run(scripted(reply | {"plan_failed": True})[0], "m", "Hi").exchanges[0].plan_failed


ALLOWED = {"type": "allowed_tools", "tools": [{"type": "function", "name": "get_inventory"}]}


@pytest.mark.parametrize(
    ("first", "later"),
    [("none", "none"), (ALLOWED | {"mode": "required"}, ALLOWED | {"mode": "auto"})],
)
def test_a_choice_that_rules_tools_out_holds_for_the_whole_run(first, later):
    client, bodies = scripted([says("Hm.", "commentary")], [says("Done.")])
    run(client, "m", "Hi", STOCK_TOOLS, tool_choice=first)
    assert [body["tool_choice"] for body in bodies] == [first, later]


def test_a_budget_of_your_own_that_raises_stops_the_run():
    client, bodies = scripted([says("Done.")])
    with pytest.raises(RunError, match="stop_if raised ZeroDivisionError") as raised:
        run(client, "m", "Hi", stop_if=lambda _: 1 / 0)
    assert (raised.value.budget, bodies) == ("stop_if", [])


def test_the_sdks_own_settings_reach_the_request():
    requests = []

    def handle(request):
        requests.append(request)
        return httpx2.Response(200, json={"status": "completed", "output": [says("Done.")]})

    http = httpx2.Client(transport=httpx2.MockTransport(handle))
    client = OpenAI(base_url="http://127.0.0.1/v1/", api_key="x", http_client=http)
    run(client, "m", "Hi", timeout=12, extra_headers={"a": "b"}, extra_query={"c": "d"})
    (sent,) = requests
    assert (sent.headers["a"], sent.url.params["c"]) == ("b", "d")
    assert sent.extensions["timeout"]["read"] == 12
    assert sent.headers["content-type"] == "application/json"


@pytest.mark.parametrize("supplied", [False, True])
def test_a_limit_that_only_javascript_has_stops_only_a_programs_call(supplied):
    large = 2**60 + 1

    @tool(allowed_callers=["direct", "programmatic"])
    def card_id() -> int:
        return large

    def output_for(caller):
        client, _ = scripted([call("card_id", caller=caller)], [says("Done.")])
        with pytest.raises(RunError) as raised:
            run(client, "m", "Hi", [card_id], max_calls=0)
        results = {"c1": large} if supplied else {}
        return (
            resume(client, raised.value.run, [card_id], max_calls=1, results=results)
            .calls[0]
            .output
        )

    assert output_for(None) == str(large)
    with pytest.raises(ValueError if supplied else RunError, match="card_id"):
        output_for(PROGRAM)


def test_half_a_surrogate_pair_and_an_sdk_object_can_be_sent():
    part = ResponseOutputText(type="output_text", text="Hello.", annotations=[])
    prompt = [{"role": "assistant", "content": [part]}, {"role": "user", "content": "\ud83d ☕"}]
    client, bodies = scripted([says("Done.")])
    run(client, "m", prompt)
    assert [item["content"] for item in bodies[0]["input"]] == [[part.to_dict()], "\ud83d ☕"]
