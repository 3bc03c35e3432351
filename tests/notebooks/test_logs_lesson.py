"""Lesson 13 with an engineer's own log in its REPLACE cell."""

import json

import pytest
from lessons import cells, run_cell, tagged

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
