"""Lesson 13 on the shop's log, and with an engineer's own log in its REPLACE cell."""

import json

import pytest
from lessons import cells, run_cell, tagged

from ptclab import recommend, screen
from ptclab.course.shop_logs import shop_logs

QUESTION = {"role": "user", "content": "Secret question"}
ANSWER = {"role": "assistant", "content": "Secret answer"}


def look_up(number):
    call = {"type": "function_call", "name": "find", "arguments": {"secret": number}}
    return [call, {"type": "function_call_output", "output": "Secret result " * 200}]


@pytest.mark.parametrize(
    ("calls", "opening"), [(0, "Change nothing"), (1, "Keep calling"), (30, "Use programs")]
)
def test_the_lesson_ends_in_a_report_that_follows_the_log(calls, opening, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    items = [QUESTION, *(item for number in range(calls) for item in look_up(number)), ANSWER]
    (tmp_path / "mine.jsonl").write_text(json.dumps({"input": items}))
    names = {}
    for cell in (cell for cell in cells("13") if cell.cell_type == "code"):
        run_cell(cell.source, names)
        if tagged(cell, "your-log"):
            names.update(LOG="mine.jsonl", WRITES=[])
    page = names["page"].read_text(encoding="utf-8")
    assert list(names["frame"].tool_calls) == [calls]
    assert opening in page and "Secret" not in page


def test_the_shops_log_shows_what_the_lesson_says_of_it():
    one = screen([next(shop_logs())["messages"]], writes=[]).iloc[0]
    assert one.cost_parallel < min(one.cost, one.cost_programs_low)
    frame = screen(shop_logs(), writes=["cancel_order"])
    total = frame.sum(numeric_only=True)
    assert total.cost_programs_low < total.cost_parallel < total.cost < total.cost_programs_high
    sure = frame[frame.cost_programs_high < frame.cost_parallel]
    assert sure.reads.str.contains("get_sales").all()
    assert recommend(frame, runs_per_day=5000).startswith("Use programs for")
