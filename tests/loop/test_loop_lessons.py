"""Lessons 3, 8 and 9, off their printed path."""

import re
import signal
from functools import partial
from itertools import count

import pytest
from lessons import cells
from support import QUESTION, ROOT

from ptclab import connect
from ptclab.simulator import Plan, Say


@pytest.fixture(autouse=True)
def like_a_kernel(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "notebooks")
    monkeypatch.chdir(tmp_path)


def sections(number):
    """Return the Python cells above the first heading, and those under each heading."""
    found = [[]]
    for cell in cells(number):
        if cell.cell_type == "markdown":
            found += [[] for _ in re.findall(r"(?m)^## ", cell.source)]
        elif not re.search(r"%%program|grade\(", cell.source):
            found[-1].append(re.sub(r"(?m)^%.*", "", cell.source))
    return found


def execute(*parts, **names):
    namespace = {"__name__": "__main__", **names}
    for part in parts:
        for source in part:
            exec(source, namespace)


def test_lesson_3_follows_the_readers_sku_and_numbers(capsys):
    parts = sections("03")
    parts[1][0] = parts[1][0].replace('"sku_123", 42, 31', '"sku_7", 100, 7')
    execute(*parts)
    answers = re.findall(r"(\w+) has .* so (\d+) units are left", capsys.readouterr().out)
    assert answers == [("sku_7", "93")] * 4


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (Say("About a dozen."), "these tools never ran"),
        ("await tools.get_inventory({item: 1})", "did not get to the end"),
    ],
)
def test_lesson_3_reports_a_weak_model_in_words(steps, words, monkeypatch, capsys):
    def weak_unless_offline(offline=False):
        return connect(offline=True, plans=[] if offline else [Plan(QUESTION, steps)])

    monkeypatch.setattr("ptclab.connect", weak_unless_offline)
    execute(*sections("03"))
    printed = capsys.readouterr().out
    assert "wrote no program that calls our functions" in printed and words in printed


def section_with(words):
    opening, *others = sections("09")
    return opening, next(section for section in others if words in "".join(section))


def test_lesson_9_leaves_commentary_out_of_a_stored_answer(monkeypatch, capsys):
    chatty = partial(connect, habits=["commentary"])
    printed = []
    for how in (connect, chatty):
        monkeypatch.setattr("ptclab.connect", lambda how=how, **_: how(offline=True))
        execute(*section_with("ask_stored"))
        printed.append(capsys.readouterr().out.splitlines()[-1])
    assert printed[0] == printed[1] and "11 units" in printed[0]


def test_lesson_9_resumes_the_run_that_was_just_made(capsys):
    def interrupt_the_third_step(_):
        if next(naps) == 3:
            signal.raise_signal(signal.SIGINT)

    naps = count(1)
    opening, section = section_with("FIVE_STEPS")
    steps = [source.replace("time.sleep", "nap") for source in section[-2:]]
    execute(opening, steps, steps, nap=interrupt_the_third_step)
    lists = re.findall(r"\[.*\]", capsys.readouterr().out)
    assert lists == ["[1, 2, 3, 3, 4, 5]", *["[1, 2, 3, 4, 5]"] * 3]


@pytest.mark.slow
@pytest.mark.parametrize("number", ["08", "09"])
def test_each_section_needs_only_the_opening_cells_and_can_be_run_twice(number, sleeps, capsys):
    opening, *others = sections(number)
    for section in others:
        execute(opening, section)
        once = capsys.readouterr().out
        execute(opening, [source for source in section for _ in range(2)])
        twice = capsys.readouterr().out
        assert set(re.sub(r"\d\.\d+", "", once).split()) == set(
            re.sub(r"\d\.\d+", "", twice).split()
        )
