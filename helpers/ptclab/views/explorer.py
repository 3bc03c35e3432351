"""Sliders over the break-even curves."""

from collections.abc import Callable, Sequence

import pandas as pd
from ipywidgets import Box, FloatSlider, Image, IntSlider, Layout, SelectionSlider

from ..estimates import EXAMPLE_PRICES, Prices, Timing
from .charts import curves
from .widgets import Panel, html_area

_LOOK = {"continuous_update": False, "style": {"description_width": "11em"}}


def explorer(break_even: Callable[[int, int, Prices, Timing], pd.DataFrame]) -> Panel:
    """Redraw the frame that `break_even` returns whenever a slider moves."""

    def choice(label: str, options: Sequence[float], value: float) -> SelectionSlider:
        return SelectionSlider(description=label, options=options, value=value, **_LOOK)

    def price(label: str, value: float, most: float) -> FloatSlider:
        return FloatSlider(value, min=0, max=most, step=0.05, description=label, **_LOOK)

    example = EXAMPLE_PRICES
    counts = sorted(set(break_even(50, 1, example, Timing())["calls"]))
    calls = choice("Tool calls", counts, counts[len(counts) // 2])
    size = choice("Tokens per result", (0, 20, 50, 100, 200, 500, 1000), 50)
    depth = IntSlider(1, min=1, max=8, description="Dependency depth", **_LOOK)
    latency = choice("Seconds per call", (0, 0.1, 0.25, 0.5, 1, 2, 5, 10), 0.1)
    rates = [
        price("Input, $ per million", example.input, 20),
        price("Cached, $ per million", example.cached, 20),
        price("Output, $ per million", example.output, 100),
    ]
    picture, readout = Image(format="png", layout=Layout(max_width="100%")), html_area()

    def redraw(_: object = None) -> None:
        prices = Prices(*(rate.value for rate in rates))
        if vars(prices) | {"label": example.label} == vars(example):
            prices = example
        frame = break_even(size.value, depth.value, prices, Timing(per_tool_call=latency.value))
        picture.value = curves(frame, marked=calls.value).png
        rows = frame[frame["calls"] == calls.value].to_dict("records")
        figures = [
            f"<b>{r['mode']}</b> {r['cost'] * 100:.2f} cents, {r['seconds']:.1f} s" for r in rows
        ]
        readout.value = f"Estimated at {calls.value} calls: {'; '.join(figures)}."

    sliders = [calls, size, depth, latency, *rates]
    for slider in sliders:
        slider.layout.width = "400px"
        slider.observe(redraw, "value")
    redraw()
    return Panel([Box(sliders, layout=Layout(flex_flow="row wrap")), picture, readout])
