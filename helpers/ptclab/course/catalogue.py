"""About a hundred working tools, as a large application might have, for the lesson on search."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from statistics import mean, median

from ..tools.tool import AnyTool, tool
from .shop import SHOP, TODAY
from .tools import SHOP_TOOLS, get_sales

STATISTICS: dict[str, Callable[[list[int]], float]] = {
    "total": sum,
    "mean": mean,
    "median": median,
    "lowest": min,
    "highest": max,
    "range": lambda values: max(values) - min(values),
}
WINDOWS = (3, 7, 14, 21, 30, 60, 90, 120)


@dataclass
class Figure:
    sku: str
    since: str
    value: float


def catalogue() -> list[AnyTool]:
    """Return the shop's own tools, and a sales report for each statistic, measure and window."""
    reports = [
        _report(statistic, measure, days)
        for measure in ("units", "revenue")
        for statistic in STATISTICS
        for days in WINDOWS
    ]
    return [*SHOP_TOOLS, *reports]


def _report(statistic: str, measure: str, days: int) -> AnyTool:
    def report(sku: str) -> Figure:
        values = [day.units for day in get_sales(sku).days[-days:]]
        if measure == "revenue":
            values = [units * SHOP.products[sku]["price"] for units in values]
        return Figure(sku, str(TODAY - timedelta(days)), STATISTICS[statistic](values))

    report.__doc__ = f"Return the {statistic} of a SKU's daily {measure} over the last {days} days."
    return tool(report, name=f"{statistic}_{measure}_{days}_days")
