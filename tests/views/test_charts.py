import re

import pandas as pd
import pytest
from frames import conversation, frame, row
from matplotlib.colors import to_hex

from ptclab import Prices
from ptclab.views.charts import bars, curves, scorecard
from ptclab.views.explorer import explorer
from ptclab.views.picture import MODE_COLOURS, Picture

MODE_OF = {colour: mode for mode, colour in MODE_COLOURS.items()}


@pytest.fixture
def drawn(monkeypatch):
    """The figures that would have been turned into pictures."""
    figures = []

    def keep(figure, description, dpi=0):
        figures.append(figure)
        return Picture(b"", description)

    monkeypatch.setattr(Picture, "of", keep)
    return figures


def bars_on(axes):
    """Each bar's task, mode, start and end, from the top of the picture down."""
    names = [label.get_text() for label in axes.figure.axes[0].get_yticklabels()]
    assert axes.yaxis_inverted() and not axes.xaxis_inverted()
    return [
        (
            names[round(bar.get_center()[1])],
            MODE_OF[to_hex(bar.get_facecolor())],
            round(bar.get_x(), 6),
            round(bar.get_x() + bar.get_width(), 6),
        )
        for bar in sorted(axes.patches, key=lambda bar: bar.get_y())
    ]


def test_an_estimates_bar_is_solid_to_the_best_estimate_and_pale_over_its_range(drawn):
    bars(
        frame(
            row("parallel", (0.02, 0.08), (4, 9), "a"),
            row("programmatic", (0.01, 0.04), (4, 1600), "a"),
            row("parallel", (0.04, 0.09), (9, 16), "b"),
            row("programmatic", (0.01, 0.02), (1, 2), "b", correct=False, ended="capped"),
        )
    )
    cents, seconds = drawn[0].axes
    assert bars_on(cents) == [
        ("a", "parallel", 0, 4),
        ("a", "parallel", 4, 8),
        ("a", "programmatic", 0, 2),
        ("a", "programmatic", 2, 4),
        ("b", "parallel", 0, 6),
        ("b", "parallel", 6, 9),
    ]
    assert list(cents.lines[0].get_xdata()) == [2, 8]
    assert [bar.get_alpha() for bar in cents.patches[:2]] == [None, 0.3]
    assert [end for *_, end in bars_on(seconds)] == [6, 9, 80, 1600, 12, 16]
    labels = [text.get_text() for text in seconds.texts]
    assert labels == [
        "6.00 (4.00 to 9.00)",
        "80.0 (4.00 to 1,600)",
        "12.0 (9.00 to 16.0)",
        "programmatic: capped",
    ]
    assert [axes.get_title("left") for axes in (cents, seconds)] == [
        "Estimated cents per run",
        "Estimated seconds per run",
    ]


def test_a_measured_bar_is_the_mean_with_the_spread_of_its_repeats(drawn):
    repeats = [row("parallel", cost) for cost in (0.01, 0.02, 0.06)]
    results = frame(*repeats, row("plain", 0.01), row("plain", 0.01, correct=False))
    bars(results)
    cents = drawn[0].axes[0]
    assert bars_on(cents) == [("t", "parallel", 0, 3), ("t", "parallel", 3, 6)]
    assert list(cents.lines[0].get_xdata()) == [1, 6]
    assert [text.get_text() for text in cents.texts] == ["3.00 (1.00 to 6.00)", "plain: wrong"]
    assert cents.get_title("left") == "Measured cents per run"
    assert re.search(r"parallel +3/3 +3.00 \(1.00 to 6.00\)", repr(scorecard(results)))


def test_a_logs_bars_show_each_choice_and_the_tools_that_hold_the_gain(drawn):
    bars(frame(conversation(1, 10, 8, 6, 20)))
    costs, savings = drawn[0].axes
    assert [end for *_, end in bars_on(costs)] == [10, 8, 0, 20]  # the range has no solid part
    assert list(costs.lines[0].get_xdata()) == [6, 20]
    assert [label.get_text() for label in savings.get_yticklabels()] == ["get_a", "get_b"]
    assert [bar.get_width() for bar in savings.patches] == [3, 1]


def workload(_size=0, _depth=1, prices=None, _timing=None):
    cost = prices.input if prices else 0.01
    return pd.DataFrame(
        row(mode, (cost * calls * rate, 2 * cost * calls * rate), (calls + rate, 9), calls=calls)
        for calls in (1, 4)
        for mode, rate in (("parallel", 1), ("programmatic", 3))
    )


def test_each_curve_has_its_modes_figures_and_a_band_for_its_range(drawn):
    curves(workload())
    cents, seconds = drawn[0].axes

    def points(axes):
        assert not axes.xaxis_inverted() and not axes.yaxis_inverted()
        assert all(MODE_OF[line.get_color()] == line.get_label() for line in axes.lines)
        return {line.get_label(): line.get_xydata().round(6).tolist() for line in axes.lines}

    assert points(cents) == {"parallel": [[1, 1], [4, 4]], "programmatic": [[1, 3], [4, 12]]}
    assert points(seconds) == {"parallel": [[1, 2], [4, 5]], "programmatic": [[1, 4], [4, 7]]}
    corners = {tuple(corner) for corner in cents.collections[1].get_paths()[0].vertices.round(6)}
    assert corners == {(1, 3), (1, 6), (4, 12), (4, 24)}


def test_the_explorer_starts_at_the_readers_prices(drawn):
    used = []

    def recorded(*arguments):
        used.append(arguments[2])
        return workload(*arguments)

    mine = Prices(30, 0.02, 180, cache_write=60)
    sliders, _, readout = explorer(recorded, prices=mine).children
    assert used[-1] == mine and "<b>parallel</b>: 12,000 to 24,000 cents" in readout.value
    assert sliders.children[5].readout_format == ".3f"  # two places would show 0.075 as 0.07
    sliders.children[4].value = 15
    assert used[-1] == Prices(15, 0.02, 180, cache_write=30)
    assert "<b>parallel</b>: 6,000 to 12,000 cents" in readout.value


def test_a_range_in_the_scorecard_cannot_wrap():
    assert "1.00\xa0to\xa02.00" in scorecard(frame(row("plain", (0.01, 0.02)))).html


def test_names_and_errors_stay_text():
    hostile = "<img src=x> $\\frac{$"
    results = frame(row("plain", 1, task=hostile, correct=False, error=hostile))
    assert "<img" not in scorecard(results).html and scorecard(results).html.count("&lt;img") == 3
    assert bars(results).png.startswith(b"\x89PNG")
