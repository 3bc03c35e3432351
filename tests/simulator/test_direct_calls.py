"""In parallel mode a plan's calls are made in its order, and what it awaits together is one turn."""

import json

import pytest
from support import QUESTION

from ptclab import definitions, run, tool
from ptclab.course import SHOP_TOOLS, fenced
from ptclab.course.offline import scripted
from ptclab.simulator import DirectCall, Plan, Program, ScriptedModel
from ptclab.simulator.models.conversation import Conversation
from ptclab.simulator.models.plans import FunctionCall

RESULTS = {
    "get": lambda id: {"id": id, "n": 10 * id, "odd": id % 2 == 1, "kids": [2 * id, 2 * id + 1]},
    "detail": lambda **arguments: {"n": 1},
    "page": lambda at: {"rows": [at], "more": at < 3, "next": at + 1 if at < 3 else None},
    "refund": lambda id: {"ok": True},
}


def turns_of(code, parallel=True):
    """The calls of each turn, and the answer."""
    model = ScriptedModel([Plan("Go", f"const ids = [1, 2, 3, 4];\n{code}")])
    tools = [{"type": "function", "name": name} for name in RESULTS]
    body = {"tools": tools, "parallel_tool_calls": parallel}
    history, turns = [{"type": "message", "role": "user", "content": "Go"}], []
    while isinstance((actions := model.turn(Conversation(body, history)))[0], FunctionCall):
        turns.append(actions)
        replies = []
        for action in actions:
            arguments, call_id = json.loads(action.arguments), str(len(history))
            # Sent back with other spacing, as some clients do.
            call = {"name": action.name, "arguments": json.dumps(arguments), "call_id": call_id}
            history.append({"type": "function_call"} | call)
            output = json.dumps(RESULTS[action.name](**arguments))
            replies.append({"type": "function_call_output", "call_id": call_id, "output": output})
        history += replies
    return turns, actions[0].text


def each(body, before="", after=""):
    return f"{before}\nfor (const id of ids) {{ {body} }}\n{after}"


GET = "const r = await tools.get({ id });"
CASES = {
    "Promise.all": ("text(await Promise.all(ids.map(id => tools.get({ id }))))", [4]),
    "loop": (each(GET + "text(r.n)"), [1] * 4),
    "started, then awaited": (
        "const a = tools.get({ id: 1 }), b = tools.get({ id: 2 }); text((await a).n + (await b).n)",
        [2],
    ),
    "awaits within a fan-out": (
        "text(await Promise.all(ids.map(async id => tools.detail(await tools.get({ id })))))",
        [4, 4],
    ),
    "nested": (each(GET + "text(await Promise.all(r.kids.map(k => tools.detail({k}))))"), [1, 2] * 4),
    "cursor": ("let at = 1; do { at = (await tools.page({ at })).next } while (at)", [1, 1, 1]),
    "break": (each(GET + "if (r.n === 20) break"), [1, 1]),
    "equal calls": ("text(await Promise.all(ids.map(() => tools.get({ id: 1 }))))", [4]),
    "write between": (each(GET + "if (r.odd) text(await tools.refund({ id }))"), [1] * 6),
}  # fmt: skip


@pytest.mark.parametrize(("code", "sizes"), CASES.values(), ids=CASES)
def test_what_a_plan_awaits_together_is_one_turn(code, sizes):
    turns, answer = turns_of(code)
    singly, same_answer = turns_of(code, parallel=False)
    assert [call for turn in turns for call in turn] == [call for (call,) in singly]
    assert answer == same_answer
    assert [len(turn) for turn in turns] == sizes


@pytest.mark.parametrize("mode", ["plain", "parallel", "programmatic"])
def test_a_read_after_a_write_sees_the_write_whatever_the_tools_are_called(mode):
    tickets = {1: "open"}

    @tool
    def ticket(id: int) -> str:
        return tickets[id]

    @tool
    def resolve_ticket(id: int) -> str:
        tickets[id] = "resolved"
        return "ok"

    code = "for (const name of ['ticket', 'resolve_ticket', 'ticket']) text(await tools[name]({id: 1}))"
    done = run(*scripted([Plan("Go", code)]), "Go", [ticket, resolve_ticket], mode=mode)
    assert done.answer == "open\nok\nresolved"


@pytest.mark.parametrize(("mode", "sizes"), [("parallel", [2, 0]), ("programmatic", [1, 1, 0])])
def test_the_articles_question_takes_the_turns_that_the_lessons_teach(mode, sizes):
    done = run(*scripted(), QUESTION, SHOP_TOOLS, mode=mode)
    assert [len(exchange.calls) for exchange in done.exchanges] == sizes


def test_serial_awaits_hides_no_argument_that_would_be_refused():
    question = fenced("await tools.get_demand({ sku: NaN })")
    done = run(*scripted(habits=["serial_awaits"]), question, SHOP_TOOLS)
    assert not done.calls and "cannot be given NaN as sku" in done.answer


BIG = 1234567890123456789


def test_a_direct_call_keeps_the_digits_that_javascript_would_round(monkeypatch):
    monkeypatch.setitem(RESULTS, "detail", lambda id: {"id": id + BIG})
    turns, answer = turns_of("text(await tools.detail(await tools.detail({ id: 0 })))")
    assert (turns[1][0].arguments, answer) == (f'{{"id":{BIG}}}', f'{{"id":{2 * BIG}}}')
    turns, answer = turns_of(DirectCall("detail", id=BIG).code)
    assert answer == f'{{"id":{2 * BIG}}}'
    turns, answer = turns_of(f"await tools.detail({{ id: {BIG} }})")
    assert not turns and "an integer that JavaScript has rounded" in answer


def test_a_programs_constants_are_the_values_given():
    value = {"__proto__": {"a": [1.5, None, True, "`${x}` \u2028"]}, "id": -BIG}
    assert json.loads(turns_of(Program("text(value)", value=value).code)[1]) == value


@pytest.mark.parametrize("as_plan", [True, False])
def test_serial_awaits_gives_one_call_a_pause_for_any_program(as_plan):
    code = """const args = {};
const calls = ["sku_101", "sku_123"].flatMap(sku => {
  args.sku = sku;
  return [tools.get_inventory(args), tools["get_demand"](args)];
});
text((await Promise.allSettled(calls)).map(each => each.value));
missing // the end"""
    plans, question = [Plan("Go", code)], "Go" if as_plan else fenced(code)
    serial = run(*scripted(plans, habits=["serial_awaits"]), question, SHOP_TOOLS)
    usual = run(*scripted(plans), question, SHOP_TOOLS)
    assert (len(usual.exchanges), len(serial.exchanges)) == (2, 5)
    assert serial.answer == usual.answer
    assert '"available_units":42' in serial.answer and "(line 7)" in serial.answer


@pytest.mark.parametrize("mode", ["parallel", "programmatic"])
@pytest.mark.parametrize(("code", "failed"), [("null.x", True), ("text(1)", False)])
def test_a_response_says_when_the_plans_javascript_failed(mode, code, failed):
    client, model = scripted([Plan("Go", code)])
    response = client.responses.create(model=model, input="Go", tools=definitions(SHOP_TOOLS, mode))
    assert getattr(response, "plan_failed", False) is failed


def test_a_missing_tool_is_named_with_no_word_of_javascript():
    done = run(*scripted(), "What is the demand for sku_123?", SHOP_TOOLS[:1], mode="plain")
    assert done.answer == (
        "I need a tool that I cannot call. The request defines no tool named get_demand."
    )
