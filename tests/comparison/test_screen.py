"""`screen` reads every form of log to the same figures, and says what it cannot read."""

import itertools
import json
import subprocess
import sys
from random import Random

import pandas as pd
import pytest
from openai.types.chat import ChatCompletionMessage
from pandas.testing import assert_frame_equal
from support import ROOT

from ptclab import Prices, recommend, screen
from ptclab.comparison import logs
from ptclab.course.shop_logs import shop_logs

PUBLIC = ROOT.parent / "shared" / "logs"
public = pytest.mark.skipif(not PUBLIC.is_dir(), reason="the public logs are in ../shared/logs")
WRITES = ["cancel_order"]
SHOP_LOG = list(shop_logs(12))


def user(text):
    return {"role": "user", "content": text}


def says(text):
    return {"role": "assistant", "content": text}


def calls(*entries):
    made = [
        {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for call_id, name, arguments in entries
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def returns(call_id, content):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def chat(ids="abc", answered="abc"):
    """Two reads in one turn, of which only the second gives what the third read needs."""
    return [
        {"role": "system", "content": "Be brief."},
        user("Where is Zoë's order, and what is the weather?"),
        calls((ids[0], "weather", {}), (ids[1], "find_order", {"name": "Zoë"})),
        returns(answered[0], "sunny " * 40),
        returns(answered[1], '{"order":"ord_7"}'),
        calls((ids[2], "track", {"order": "ord_7"})),
        returns(answered[2], "Lyon"),
        says("In Lyon, where it is sunny."),
    ]


def as_responses(messages):
    for message in messages:
        if message["role"] == "tool":
            yield {
                "type": "function_call_output",
                "call_id": message["tool_call_id"],
                "output": message["content"],
            }
        elif message["content"]:
            part = {"type": "input_text", "text": message["content"]}
            yield {"type": "message", "role": message["role"], "content": [part]}
        for call in message.get("tool_calls", []):
            yield {"type": "reasoning", "summary": []}
            yield {"type": "function_call", "id": "fc_1", "call_id": call["id"], **call["function"]}


def as_otel(messages):
    for message in messages:
        parts = [
            {"type": "tool_call", "id": c["id"], **c["function"]}
            for c in message.get("tool_calls", [])
        ]
        if message["role"] == "tool":
            parts = [
                {
                    "type": "tool_call_response",
                    "id": message["tool_call_id"],
                    "response": message["content"],
                }
            ]
        yield {
            "role": message["role"],
            "parts": parts or [{"type": "text", "content": message["content"]}],
        }


def as_old_chat(messages):
    for message in messages:
        if message["role"] == "tool":
            yield {"role": "function", "name": "any", "content": message["content"]}
        elif message["content"]:
            yield message
        for call in message.get("tool_calls", []):
            yield {"role": "assistant", "function_call": call["function"]}


def as_sdk_objects(messages):
    return [ChatCompletionMessage(**m) if m["role"] == "assistant" else m for m in messages]


def figures(log, writes=()):
    return screen(log, writes).drop(columns="conversation")


def assert_same(log, reference, writes=()):
    assert_frame_equal(figures(log, writes), figures(reference, writes))


@pytest.mark.parametrize("form", [as_responses, as_otel, as_old_chat, as_sdk_objects])
def test_every_form_of_message_gives_the_same_figures(form):
    assert_same([list(form(chat()))], [chat()])
    converted = [record | {"messages": list(form(record["messages"]))} for record in SHOP_LOG]
    assert_same(converted, SHOP_LOG, WRITES)


def test_the_counts_are_those_of_the_conversation():
    row = screen([chat()], writes=[]).iloc[0]
    assert (row.conversation, row.model_turns, row.tool_calls, row.programs) == (1, 3, 3, 1)
    assert row.cost == row.cost_parallel < row.cost_programs_low < row.cost_programs_high


@pytest.mark.parametrize(
    "record",
    [
        {"messages": chat()},
        {"messages": json.dumps(chat()), "tools": None},
        json.dumps({"messages": chat()}),
        {"instructions": "Be brief.", "input": chat()[1:-1], "output": chat()[-1:]},
        {"messages": chat()[:-1], "output": chat()[-1]},
        {"messages": chat()[:-1], "output": json.dumps(chat()[-1])},
        {"messages": chat()[:-1], "output": chat()[-1]["content"]},
        {"instructions": '[{"type": "text", "content": "Be brief."}]', "input": chat()[1:]},
        [{"role": "developer", "content": "Be brief."}, *chat()[1:]],
        chat(ids="xyz"),
        chat(ids="aaa", answered="aaa"),
        chat(ids="xbc"),
        chat(ids=[None] * 3, answered=[None] * 3),
        [*chat()[:3], chat()[4], chat()[3], *chat()[5:]],
        [*chat()[:4], returns("b", {"order": "ord_7"}), *chat()[5:]],
        [*chat()[:6], returns("c", [{"type": "text", "text": "Lyon"}]), chat()[7]],
    ],
)
def test_the_same_conversation_logged_in_another_way_gives_the_same_figures(record):
    assert_same([record], [chat()])


def test_a_result_is_given_to_the_call_with_its_id_whatever_the_order():
    start = [user("Go"), calls(("a", "first", {})), returns("a", "key_1")]
    both = calls(("b", "needs_key", {"k": "key_1"}), ("c", "free", {}))
    end = [calls(("d", "last", {"k": "key_2"})), returns("d", "ok"), says("Done")]

    def turns(*results):
        return screen([[*start, both, *results, *end]], []).model_turns_parallel[0]

    assert turns(returns("c", "key_2"), returns("b", "no")) == 3
    assert turns(returns("c", "no"), returns("b", "key_2")) == 4


def test_arguments_may_be_an_object_and_a_result_a_list_of_data():
    call = {"type": "function_call", "name": "find", "call_id": "a", "arguments": {"id": 7}}
    result = {"type": "function_call_output", "call_id": "a", "output": [{"type": "mug"}]}
    as_text = [call | {"arguments": '{"id":7}'}, result | {"output": '[{"type":"mug"}]'}]
    assert_same([[user("Go"), call, result]], [[user("Go"), *as_text]])


@pytest.mark.parametrize("form", [list, as_responses, as_otel])
@pytest.mark.parametrize("kind", ["file", "uri", "text", "tool_call"])
def test_rows_of_data_are_not_taken_for_parts(kind, form):
    rows = [{"type": kind, "name": f"report_{n}.csv"} for n in range(30)]
    as_list, as_text = (
        list(form([*chat()[:6], returns("c", result)]))
        for result in (rows, json.dumps(rows, separators=(",", ":")))
    )
    assert_same([[*as_list, says("Done")]], [[*as_text, says("Done")]])


def test_an_image_in_a_result_is_not_priced_as_text():
    image = {"type": "input_image", "image_url": "data:image/png;base64," + "iVBO" * 999}
    result = returns("c", [{"type": "input_text", "text": "Lyon"}, image])
    frame = figures([[*chat()[:6], result, chat()[7]]])
    assert frame.cost[0] == figures([chat()]).cost[0]


def test_a_call_may_leave_out_its_arguments():
    call = {"role": "assistant", "parts": [{"type": "tool_call", "id": "a", "name": "now"}]}
    assert_same([[user("Time?"), call]], [[user("Time?"), calls(("a", "now", {}))]])


def test_definitions_cost_the_same_nested_flat_or_in_a_namespace():
    record = SHOP_LOG[0]
    flat = [tool["function"] | {"type": "function"} for tool in record["tools"]]
    for tools in (
        flat,
        [{"type": "namespace", "name": "shop", "tools": flat}, {"type": "web_search"}],
    ):
        assert_same([record | {"tools": tools}], [record])
    assert figures([record["messages"]]).cost[0] < figures([record]).cost[0]


def requests_of(record):
    messages = record["messages"]
    ends = [n for n, message in enumerate(messages, 1) if message["role"] == "assistant"]
    return [record | {"messages": messages[:end]} for end in ends]


@pytest.mark.parametrize("seed", range(3))
def test_records_of_requests_are_merged_in_any_order(seed):
    requests = [request for record in SHOP_LOG for request in requests_of(record)]
    Random(seed).shuffle(requests)
    merged = screen(requests, WRITES)
    whole = [requests[number - 1] for number in merged.conversation]
    assert sorted(map(json.dumps, whole)) == sorted(map(json.dumps, SHOP_LOG))
    assert_same(requests, whole, WRITES)


def cleared(messages):
    old = [m | {"content": "-"} if m["role"] == "tool" else m for m in messages[:-1]]
    return [*old, messages[-1]]


def reminded(messages):
    return [*messages, user("Remember to be brief.")]


def lookups(customer, ids="abcd"):
    messages = [user("Where are my orders?")]
    for n, call_id in enumerate(ids):
        messages += [calls((call_id, "find", {"order": f"{customer}_{n}"}))]
        messages += [returns(call_id, f"Next is {customer}_{n + 1}. " * 50)]
    return [*messages, says("On their way.")]


@pytest.mark.parametrize("with_output", [False, True])
@pytest.mark.parametrize("edit", [cleared, reminded, lambda sent: reminded(cleared(sent))])
def test_requests_that_the_agent_edited_are_said_to_overlap(edit, with_output):
    whole = [lookups(customer) for customer in ("ann", "bob", "eve")]
    requests = [
        {"input": edit(messages[:n]), "output": with_output and messages[n]}
        for messages in whole
        for n in range(1, len(messages), 2)
    ]
    Random(0).shuffle(requests)
    frame = figures(requests)
    assert (~frame.lacked.str.contains("twice")).sum() == len(whole)


def test_conversations_with_the_same_ids_or_replies_stay_apart_and_keep_their_results():
    shared = user("Today is Monday.")
    log = [
        lookups("ann", "ab")[:-1],
        lookups("bob"),
        [*lookups("bob")[:2], returns("a", "None"), says("You have none.")],
        [shared, user("Sing."), says("I cannot.")],
        [shared, user("Dance."), says("I cannot."), user("Why?"), says("No legs.")],
    ]
    assert list(figures(log).cost) == [figures([each]).cost[0] for each in log]


def test_the_same_exchange_under_other_ids_is_no_overlap():
    frame = figures([lookups("ann", "a"), [*lookups("ann", "b"), user("Thanks"), says("Bye")]])
    assert list(frame.lacked.str.contains("twice")) == [False, False]


def test_records_whose_opening_is_rewritten_are_said_to_overlap(capsys):
    screen([[user(f"It is 9:0{n}."), *lookups("ann")[1:n]] for n in (5, 7, 9)], [])
    assert "turns count twice: 2." in capsys.readouterr().out


def test_frames_made_at_different_prices_get_no_joint_verdict():
    frames = [screen([chat()], [], Prices(n, n, n)) for n in (1, 1, 3)]
    assert "2 logged conversations" in recommend(pd.concat(frames[:2]))
    with pytest.raises(ValueError, match="different prices"):
        recommend(pd.concat(frames))


def test_requests_are_merged_though_the_time_and_a_calls_id_change():
    first = [{"role": "system", "content": "It is 9:00."}, *chat(ids="xyz")[1:3]]
    assert list(screen([first, chat()], []).conversation) == [2]


def test_conversations_that_are_equal_or_only_start_alike_stay_apart():
    other = [*chat()[:-1], says("Lyon.")]
    assert list(screen([chat(), chat()[:3], chat(), other], []).conversation) == [1, 3, 4]


def test_a_write_is_never_grouped_and_the_reads_are_listed(capsys):
    messages = [user("Go")]
    for name in ("look", "wipe", "check"):
        messages += [calls(("a", name, {})), returns("a", "ok")]
    assert screen([messages], []).model_turns_parallel[0] == 1
    assert "something): check, look, wipe\n" in capsys.readouterr().out
    assert screen([messages], "wipe").model_turns_parallel[0] == 3
    assert "something): check, look\n" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["cancel_ordr", "Cancel_Order", "cancelOrder", "cancel"])
def test_a_misspelt_write_is_refused(name):
    with pytest.raises(ValueError, match=f"{name!r}.*Did you mean 'cancel_order'"):
        screen(shop_logs(50), [name])


def test_a_write_that_the_log_never_calls_is_named_and_changes_nothing(capsys):
    assert_frame_equal(screen(SHOP_LOG, [*WRITES, "send_email"]), screen(SHOP_LOG, WRITES))
    assert "nowhere in the log: send_email\n" in capsys.readouterr().out
    with pytest.raises(TypeError, match="names as text"):
        screen(SHOP_LOG, [print])


@pytest.mark.parametrize("name", ["cancel*", "cancel_order, refund", ""])
def test_a_write_that_no_tool_could_be_named_is_refused(name):
    with pytest.raises(ValueError, match="each tool's whole name"):
        screen(SHOP_LOG, [name])


def test_a_data_frame_is_read_and_its_missing_values_are_missing():
    records = [{"messages": chat()}, {"input": chat()[1:], "instructions": "Be long."}, SHOP_LOG[0]]
    assert_same(pd.DataFrame(records), records)
    assert_same([pd.DataFrame(chat()).to_dict("records")], [chat()])


def test_records_with_trimmed_history_are_said_to_count_twice(capsys):
    turns = [message for n in range(5) for message in (user(f"Question {n}"), says(f"Answer {n}"))]
    frame = screen([turns[max(end - 6, 0) : end] for end in range(2, 11, 2)], [])
    assert list(frame.lacked.str.contains("trimmed")) == [True, True, False]
    assert "turns count twice: 2." in capsys.readouterr().out
    assert not screen(shop_logs(), WRITES).lacked.str.contains("trimmed").any()


def test_the_prices_are_the_readers():
    cheap, dear = (screen([chat()], [], prices=Prices(n, n, n)).cost[0] for n in (1, 3))
    assert dear == pytest.approx(3 * cheap)


@pytest.mark.parametrize(
    ("record", "lacked"),
    [
        (SHOP_LOG[0], []),
        (chat(), ["tool definitions"]),
        (chat()[1:3], ["instructions", "tool definitions", "the result of a call"]),
        (chat()[:-1], ["tool definitions", "a reply to the last message"]),
        (
            SHOP_LOG[0]
            | {
                "messages": [
                    *chat(),
                    user([{"type": "image_url"}]),
                    {"type": "web_search_call"},
                    says("A"),
                ]
            },
            ["the tokens of image_url", "the tokens of web_search_call"],
        ),
    ],
)
def test_what_the_log_lacked_is_said(record, lacked):
    assert screen([record], []).lacked[0].split("; ") == ["reasoning tokens", *lacked]


def test_a_message_whose_text_was_not_captured_still_ends_a_turn():
    assert screen([[{"role": "user"}, says(None), user(""), says([])]], []).model_turns[0] == 2


def test_a_log_with_no_calls_says_so(capsys):
    frame = screen([[user("Hi"), says("Hello")], {"input": "Anyone there?"}], WRITES)
    assert list(frame.tool_calls) == [0, 0]
    assert "no tool calls" in capsys.readouterr().out


@pytest.mark.parametrize("content", ["", "\n \n", "[]", "\ufeff"])
def test_an_empty_log_says_so(content, tmp_path):
    (tmp_path / "log").write_text(content, encoding="utf-8")
    for log in (tmp_path / "log", []):
        with pytest.raises(ValueError, match="The log is empty"):
            screen(log, [])


RECORDS = [{"messages": chat()}, *SHOP_LOG[:3]]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
FILES = {
    "lines": LINES.encode(),
    "windows": LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "powershell": LINES.encode("utf-16"),
    "joined": b"".join(line.encode("utf-8-sig") for line in LINES.splitlines(keepends=True)),
    "list": json.dumps(RECORDS).encode(),
    "indented list": b"\n" + json.dumps(RECORDS, indent=2).encode(),
    "jq": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
}


@pytest.mark.parametrize("chunk", [7, 1000, logs.CHUNK])
@pytest.mark.parametrize("saved", FILES)
def test_a_file_as_people_save_it_is_read(saved, chunk, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "CHUNK", chunk)
    (tmp_path / "log").write_bytes(FILES[saved])
    assert_same(str(tmp_path / "log"), RECORDS)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (json.dumps(chat(), indent=1), 1),
        (json.dumps([chat(), chat()]), 2),
        (f"{json.dumps(chat())}\n{json.dumps(list(as_otel(chat())))}", 2),
    ],
)
def test_a_list_of_messages_is_one_record(text, rows, tmp_path):
    (tmp_path / "log").write_text(text, encoding="cp1252")
    assert list(screen(tmp_path / "log", []).tool_calls) == [3] * rows


@pytest.mark.parametrize(
    ("line", "error"),
    [
        (json.dumps(chat())[:90], "is not JSON.*a record in each line"),
        ('{"messages": [', "is not JSON"),
        ("TimeGenerated,InputMessages", "is not JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("7", 'has no messages. A record is a list of messages.*"messages" or "input"'),
        ('{"attributes": {}}', "has no messages"),
        ('{"messages": "hello"}', "has no messages"),
        (json.dumps({"input": json.dumps(chat())[:200]}), "cut short"),
        ('{"input": "Hi", "tools": "none"}', "not a list of definitions"),
        ('{"input": "Hi", "previous_response_id": "resp_1"}', "Join the items"),
        ('["hello"]', "message 1 is not an object.*Chat Completions.*Responses.*OpenTelemetry"),
        (
            '[{"type": "human", "content": "Hi"}]',
            "message 1 has the role None and the type 'human'",
        ),
        ('[{"role": "assistant", "content": [{"type": "tool_use"}]}]', "type 'tool_use'"),
        ('[{"role": "assistant", "tool_calls": [{"id": "a"}]}]', "a call with no name"),
        (
            '[{"role": "assistant", "tool_calls": [{"name": "f", "args": {"id": 7}}]}]',
            'args.*A call is {"id", "name", "arguments"}',
        ),
        ('{"input": "Hi", "output": {"choices": []}}', "message 2 has the role None"),
        ('[{"type": "program", "code": ""}]', "is a program"),
        (json.dumps(chat()[3:]), "result with no call before it"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_record_is_refused_with_its_line(line, error, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "CHUNK", 500)
    (tmp_path / "log").write_text(f"{LINES}\n{line}\n{LINES}", encoding="utf-8")
    with pytest.raises(ValueError, match=f"in line 6,? .*{error}"):
        screen(tmp_path / "log", [])


def test_a_record_with_any_value_changed_is_read_or_refused_by_name():
    def damaged(value):
        yield from (None, 7, "x", "\ud83d", [], {}, [7], {"type": []})
        if isinstance(value, dict):
            yield from (value | {key: bad} for key in value for bad in damaged(value[key]))
        elif isinstance(value, list):
            yield from (
                [*value[:n], bad, *value[n + 1 :]]
                for n in range(len(value))
                for bad in damaged(value[n])
            )

    messages = [*chat()[5:7], *as_responses(chat()[5:]), *as_otel(chat()[5:])]
    readable = []
    for record in damaged(
        {"messages": messages, "tools": SHOP_LOG[0]["tools"][:1], "instructions": "Hi"}
    ):
        try:
            screen([record], [])
            readable.append(record)
        except ValueError as error:
            assert str(error).startswith("Record 1 ")
    assert len(readable) > 100


def test_a_log_over_the_limit_is_refused_unread(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="4 GB or 1,000,000 records"):
        screen([None] * (logs.MAX_RECORDS + 1), [])
    monkeypatch.setattr(logs, "MAX_BYTES", 10)
    monkeypatch.setattr(logs, "MAX_RECORDS", 10)
    (tmp_path / "log").write_text("not even JSON")
    for log in (tmp_path / "log", itertools.repeat(chat())):
        with pytest.raises(ValueError, match="over the limit"):
            screen(log, [])


def test_importing_screen_loads_no_pandas():
    code = "import sys; from ptclab import screen; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def totals(frame):
    return len(frame), frame.model_turns.sum(), frame.tool_calls.sum()


AIRLINE_WRITES = [
    *("book_reservation", "cancel_reservation", "send_certificate", "transfer_to_human_agents"),
    *(f"update_reservation_{part}" for part in ("baggages", "flights", "passengers")),
]
RETAIL_WRITES = [
    "exchange_delivered_order_items",
    "modify_pending_order_items",
    "modify_user_address",
]


@public
@pytest.mark.parametrize(
    ("name", "writes", "counts", "dollars", "lacked"),
    [
        ("chat-tau-airline.jsonl", AIRLINE_WRITES, (100, 1381, 621), 3.16, "tool definitions"),
        ("chat-zava-retail.jsonl", RETAIL_WRITES, (20, 184, 117), 0.47, "the result of a call"),
    ],
)
def test_the_public_chat_logs(name, writes, counts, dollars, lacked):
    frame = screen(PUBLIC / name, writes)
    assert totals(frame) == counts
    assert frame.lacked.str.contains(lacked).all() and not frame.lacked.str.contains("trim").any()
    assert frame.cost.sum() == pytest.approx(dollars, rel=0.15)  # an independent estimate
    assert frame.cost_parallel.sum() < frame.cost.sum() < frame.cost_programs_high.sum()


@public
def test_the_public_responses_items_in_langfuse():
    export = json.loads((PUBLIC / "responses-in-langfuse-openai-agents.json").read_bytes())
    generations = [each for each in export["observations"] if each["type"] == "GENERATION"]
    frame = screen(({**json.loads(g["output"]), "input": g["input"]} for g in generations), [])
    assert totals(frame) == (1, 2, 1) and frame.lacked[0] == "reasoning tokens"


@public
def test_the_public_opentelemetry_spans():
    path = PUBLIC / "otel-openai-agents.json"
    records = [
        {"input": each["gen_ai.input.messages"], "output": each["gen_ai.output.messages"]}
        for each in (span["attributes"] for span in json.loads(path.read_bytes()))
        if "gen_ai.input.messages" in each
    ]
    assert totals(screen(records, [])) == (3, 8, 5)
    with pytest.raises(ValueError, match=r"Record 1, in line 2, has no messages.*Lesson 13"):
        screen(path, [])
