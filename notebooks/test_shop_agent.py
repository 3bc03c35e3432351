"""Run shop_agent's own loop against ptclab's simulator: pytest test_shop_agent.py

The model is scripted, so these tests check the loop and the tools, and not a model's skill.
They send nothing off this machine, whatever your settings say.
"""

import json

import jsonschema_rs
import pytest
import shop_agent as agent
from openai import RateLimitError

from ptclab import connect
from ptclab.simulator import VARIED, DirectCall, Fault, Plan, Program

LOW_STOCK = """
const { skus } = (await tools.list_skus()).result;
const stock = await Promise.all(skus.map(sku => tools.get_inventory({ sku })));
text(stock.map(each => each.result).filter(each => each.available_units < limit));
"""


def low_stock(limit):
    low = yield Program(LOW_STOCK, limit=int(limit))
    return "Low: " + ", ".join(each["sku"] for each in low)


def look_up(sku):
    reply = yield DirectCall("get_inventory", sku=sku)
    return reply["error"] or f"{reply['result']['available_units']} units"


def refund(order_id):
    reply = yield DirectCall("refund_order", order_id=order_id)
    return reply["error"] or f"Refunded {reply['result']['amount']} dollars"


# What the scripted model does for each question. Write one for each job that your agent has.
PLANS = [
    Plan("Which products have fewer than {limit} units?", low_stock),
    Plan("Look up {sku}.", look_up),
    Plan("Refund {order_id}.", refund),
    Plan("Pause 12 times.", "for (let n = 0; n < 12; n++) await tools.list_skus(); text('Done');"),
    Plan("Make 500 calls.", "await Promise.all(Array(500).fill({}).map(tools.list_skus));"),
]
QUESTION, ANSWER = "Which products have fewer than 50 units?", "Low: sku_122, sku_123"
OPTIONS = {"tools": agent.PROGRAM_TOOLS, "include": ["reasoning.encrypted_content"]}


def ask(question, history=None, **trouble):
    client, model = connect(offline=True, plans=PLANS, **trouble)
    history = [] if history is None else history
    return agent.ask(client, model, history, question, **OPTIONS)


@pytest.fixture(autouse=True)
def no_refunds_yet():
    agent.refunds.clear()


def test_a_program_finds_the_answer():
    history = []
    assert ask(QUESTION, history) == ANSWER
    assert "program" in [item["type"] for item in history]


@pytest.mark.parametrize("habit", VARIED)
def test_the_answer_survives_a_habit(habit):
    assert ask(QUESTION, habits=[habit]) == ANSWER


@pytest.mark.parametrize("fault", ["cut_off", "output_filtered"])
def test_an_unfinished_response_is_an_error(fault):
    with pytest.raises(RuntimeError):
        ask(QUESTION, faults=[Fault(fault, at=2)])  # it strikes the second request


def test_a_program_may_pause_many_times():
    assert ask("Pause 12 times.") == "Done"


def test_too_many_calls_are_an_error():
    with pytest.raises(RuntimeError):
        ask("Make 500 calls.")


def test_a_retry_repeats_no_call():
    assert ask("Refund ord_1002.", faults=[Fault("throttled", at=2)]) == "Refunded 72 dollars"


def test_asking_again_after_an_outage_refunds_nothing_twice():
    history = []
    with pytest.raises(RateLimitError):
        ask("Refund ord_1002.", history, faults=[Fault("throttled", at=2, seconds=60)])
    assert "already" in ask("Refund ord_1002.", history)
    assert agent.refunds == ["ord_1002"]


def test_a_tools_error_reaches_the_model():
    assert ask("Look up sku_999.") == "Error: there is no product sku_999."


def test_an_exception_reaches_the_model_without_its_text(monkeypatch):
    def broken(sku):
        raise ConnectionError("the password is hunter2")

    monkeypatch.setitem(agent.FUNCTIONS, "get_inventory", broken)
    assert ask("Look up sku_123.") == "Error: get_inventory raised ConnectionError."


def test_each_read_fits_its_output_schema():
    results = {"list_skus": agent.list_skus(), "get_inventory": agent.get_inventory("sku_123")}
    for name, schema in agent.READS.items():
        jsonschema_rs.validate(agent.or_error(schema), json.loads(agent.as_object(results[name])))


def test_a_large_refund_needs_a_manager():
    assert "manager" in ask("Refund ord_1001.")
    assert agent.refunds == []


def test_a_program_may_not_refund():
    call = {
        "call_id": "call_1",
        "name": "refund_order",
        "arguments": '{"order_id": "ord_1002"}',
        "caller": {"type": "program", "caller_id": "call_0"},
    }
    assert json.loads(agent.reply_to(call)["output"])["error"]
    assert agent.refunds == []


def test_a_trimmed_conversation_goes_on():
    history = []
    for question in ["Look up sku_121.", QUESTION, "Look up sku_123."]:
        ask(question, history)
    assert ask(QUESTION, agent.last_turns(history, 2)) == ANSWER


def test_reports_work_where_programs_are_refused():
    client, model = connect(offline=True, plans=PLANS, faults=["no_programs"])
    options = agent.options_by_page(client, model)["reports"]
    assert agent.ask(client, model, [], "Look up sku_123.", **options) == "42 units"
