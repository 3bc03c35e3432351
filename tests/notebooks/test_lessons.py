import json
import os
import subprocess
import sys

import pytest
from lessons import LESSONS, cells
from support import ROOT


@pytest.mark.parametrize("number", LESSONS)
def test_a_lesson_is_saved_so_that_nbval_compares_all_of_it(number):
    text = LESSONS[number].read_text(encoding="utf-8")
    code = [cell for cell in cells(number) if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert "widgets" not in json.loads(text)["metadata"]
    assert not [
        word
        for word in ("nbval", "stderr", "widget-view", "using the azure")
        if word in text.lower()
    ]
    assert (
        "scripted" in "".join(c.source for c in cells(number) if c.cell_type == "markdown").lower()
    )


def pytest_on_a_lesson(*options, **environment):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-n0",
        "-p",
        "no:cacheprovider",
        *options,
        LESSONS["02"],
    ]
    return subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.slow
def test_plain_pytest_sends_nothing_to_a_configured_deployment(azure):
    seen = azure()
    assert pytest_on_a_lesson().returncode == 0
    assert seen == []


@pytest.mark.slow
def test_live_refuses_to_pass_on_the_simulator():
    result = pytest_on_a_lesson("--live", PTCLAB_OFFLINE="1")
    assert result.returncode != 0 and "--live needs" in result.stderr
