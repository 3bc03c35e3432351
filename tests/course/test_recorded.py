"""Traffic recorded from a real model, replayed through the local runtime."""

from dataclasses import replace

import pytest
import record_model
from mock_endpoint import reply
from openai import OpenAI
from support import scripted

from ptclab.course import SHOP_TOOLS, recorded
from ptclab.course.clearer_tools import get_sales, list_orders
from ptclab.course.questions import HELD_OUT, TUNING
from ptclab.course.recorded import path_of, recording
from ptclab.course.setups import LIMITS, SETUPS, Setup
from ptclab.loop.trace import RunError
from ptclab.simulator import RealModel
from ptclab.simulator.models.real_request import BY_THE_RUNTIME

RECORDED = sorted(path.stem for path in path_of("any", "any").parent.glob("*.json"))


@pytest.mark.parametrize("file", RECORDED)
def test_a_replay_gives_the_model_what_it_really_read(file):
    tape = recording(*file.split("-"))
    assert tape.label.keys() == {"model", "server", "settings", "date"}
    for name, turns in tape.turns.items():
        done = tape.replay(name)
        assert (done.model_turns, done.local_runtime) == (len(turns), True), name
        usages = [turn["response"]["usage"] for turn in turns]
        assert done.usage.output_tokens == sum(usage["output_tokens"] for usage in usages)
        if done.finished:
            # The words of an error may change, but what a program printed may not.
            printed = [
                i["result"]
                for i in done.items
                if i.get("status") == "completed" and i.get("result")
            ]
            assert set(printed) <= set(turns[-1]["tool_outputs"]), name


def test_both_set_ups_met_every_held_out_question_and_none_was_tuned_on():
    assert len(HELD_OUT) >= 10
    for setup in ("before", "after"):
        assert list(recording(setup, "held_out").turns) == list(HELD_OUT)
    assert not {q.text for q in HELD_OUT.values()} & {q.text for q in TUNING.values()}


def test_the_cap_is_the_same_for_all_and_binds_only_on_a_model_that_repeats_itself():
    at_the_cap = []
    for file in RECORDED:
        tape = recording(*file.split("-"))
        cap = tape.first_request["max_output_tokens"]
        assert cap == LIMITS["max_output_tokens"]
        responses = [turn["response"] for turns in tape.turns.values() for turn in turns]
        at_the_cap += [each for each in responses if each["usage"]["output_tokens"] > cap / 2]
    (response,) = at_the_cap
    text = response["output"][-1]["content"][0]["text"]
    assert text.count(text[-100:]) > 5


def test_every_recorded_program_is_the_models_own_as_the_lesson_says():
    for file in RECORDED:
        tape = recording(*file.split("-"))
        assert not any(BY_THE_RUNTIME in str(tape.replay(name).items) for name in tape.turns)


def test_rewording_a_tool_does_not_break_a_replay(monkeypatch):
    reworded = [replace(each, description="Other words.") for each in SHOP_TOOLS]
    monkeypatch.setitem(SETUPS, "before", Setup(reworded))
    assert "Antwerp" in recording("before", "held_out").replay("city").answer


@pytest.mark.parametrize(
    ("name", "answer", "right"),
    [
        ("spent", "They add up to $1,742.", True),
        ("spent", "They add up to 17420.", False),
        ("largest order", "It is ord_1057.", True),
        ("largest order", "It is ord_1057 or ord_1058.", False),
        ("city", "Graz, or Antwerp", False),
        ("stock", None, False),
    ],
)
def test_grading(name, answer, right):
    assert HELD_OUT[name].is_right(answer) is right


def test_the_clearer_tools_agree_with_the_questions():
    late = [order.total for order in list_orders("cus_6").orders if order.late]
    assert sum(late) == TUNING["late value"].expected
    assert get_sales("sku_120", 7).units_sold == HELD_OUT["last week"].expected
    with pytest.raises(ValueError, match="1 to 120"):
        get_sales("sku_120", 0)


def test_an_endpoint_that_fails_is_not_graded_as_a_wrong_answer():
    client, _ = scripted({"not": "a response"})
    with pytest.raises(RunError):
        SETUPS["before"].ask(client, "any", "How many?")


def test_what_the_script_records_can_be_replayed(monkeypatch, tmp_path, serve):
    source = recording("before", "held_out")
    replies = iter(turn["response"] for turn in source.turns["city"])
    upstream = OpenAI(base_url=serve(lambda _: reply(next(replies))).url, api_key="a-made-up-key")
    traffic = record_model.record(RealModel(upstream, "small"), "before", HELD_OUT["city"].text)

    for module in (record_model, recorded):
        monkeypatch.setattr(module, "path_of", lambda *_: tmp_path / "tape.json")
    record_model.save("before", "held_out", {}, {"city": traffic})
    assert recording("before", "held_out").turns["city"] == source.turns["city"]
    assert "a-made-up-key" not in (tmp_path / "tape.json").read_text(encoding="utf-8")
