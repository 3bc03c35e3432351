"""What the scripted model does for the course's questions. Answers are built from results."""

import re
from collections.abc import Generator
from typing import Any

from ..simulator import DirectCall, Program, Say, Script, Search

Printed = Generator[Program | Search, Any, Any]

COMPARE = """
const inventory = await tools.get_inventory({ sku });
const demand = await tools.get_demand({ sku });
text({ available: inventory.available_units, requested: demand.requested_units });
"""

# A model that makes these two calls itself makes them in one turn.
COMPARE_AT_ONCE = """
const [inventory, demand] = await Promise.all([
  tools.get_inventory({ sku }), tools.get_demand({ sku }),
]);
text({ available: inventory.available_units, requested: demand.requested_units });
"""

AVAILABLE = """
const stock = await Promise.all(skus.map(sku => tools.get_inventory({ sku })));
text(stock.map(item => [item.sku, item.available_units]));
"""

SHORTAGES = """
const { skus } = await tools.list_skus();
const gaps = await Promise.all(skus.map(async sku => {
  const [stock, demand] = await Promise.all([
    tools.get_inventory({ sku }), tools.get_demand({ sku }),
  ]);
  return { sku, short_by: demand.requested_units - stock.available_units };
}));
text({ shortages: gaps.filter(gap => gap.short_by > 0) });
"""

LATE_ORDERS = """
const { today, orders } = await tools.list_orders({ customer_id });
const late = orders.filter(order => !order.delivered && order.due < today);
const shipments = await Promise.all(
  late.map(order => tools.get_shipment({ order_id: order.order_id }))
);
text(shipments.map(shipment => [shipment.order_id, shipment.city]));
"""

BEST_SELLER = """
const sales = await Promise.all(skus.map(sku => tools.get_sales({ sku })));
const totals = sales.map(s => [s.sku, s.days.reduce((sum, day) => sum + day.units, 0)]);
text(totals.sort((a, b) => b[1] - a[1])[0]);
"""

COMPARE_EACH = """
text(await Promise.all(skus.map(async sku => {
  const [stock, demand] = await Promise.all([
    tools.get_inventory({ sku }), tools.get_demand({ sku }),
  ]);
  return { sku, available: stock.available_units, requested: demand.requested_units };
})));
"""

REQUESTED = """
const demand = await Promise.all(skus.map(sku => tools.get_demand({ sku })));
text(demand.map(item => [item.sku, item.requested_units]));
"""

SOLD = """
const sales = await Promise.all(skus.map(sku => tools.get_sales({ sku })));
text(sales.map(s => {
  const recent = s.days.slice(-days);
  return [s.sku, recent.reduce((sum, day) => sum + day.units, 0), recent.length];
}));
"""

REPORT = """
const figures = await Promise.all(skus.map(sku => tools.REPORT({ sku })));
text(figures.map(figure => [figure.sku, figure.value]));
"""

ORDERS = """
const { orders } = await tools.list_orders({ customer_id });
text(orders.map(order => [order.order_id, order.total, order.delivered]));
"""

SHIPMENTS = """
text(await Promise.all(orders.map(order_id => tools.get_shipment({ order_id }))));
"""

ALL_SKUS = "const { skus } = await tools.list_skus();"

BETWEEN_IDS = ",? and |, ?"
STATISTICS = ("total", "mean", "average", "median", "lowest", "highest", "range")
MEASURES = {
    "stock": "available",
    "units available": "available",
    "demand": "requested",
    "units requested": "requested",
    "units sold": "sold",
}


def compare_stock(skus: str) -> Script:
    listed = _ids_in(skus)
    if len(listed) == 1:
        one_by_one, together = (Program(code, sku=listed[0]) for code in (COMPARE, COMPARE_AT_ONCE))
        rows = [{"sku": listed[0], **(yield from _run(one_by_one.or_directly(together)))}]
    else:
        rows = yield from _run(Program(COMPARE_EACH, skus=listed))
    sentences = []
    for row in rows:
        left = row["left"] = row["available"] - row["requested"]
        outcome = f"{left} units are left" if left >= 0 else f"it is {-left} units short"
        both = f"{row['available']} available and {row['requested']} requested"
        sentences.append(f"{row['sku']} has {both}, so {outcome}.")
    return Say(" ".join(sentences), data=rows[0] if len(rows) == 1 else {"products": rows})


def available(skus: str) -> Script:
    stock = yield from _for_skus(AVAILABLE, skus)
    return Say(
        " ".join(f"{sku} has {units} units available." for sku, units in stock),
        data={"units": [{"sku": sku, "available_units": units} for sku, units in stock]},
    )


def requested(skus: str) -> Script:
    demand = yield from _for_skus(REQUESTED, skus)
    return " ".join(f"{sku} has {units} units requested." for sku, units in demand)


def total_available(skus: str = "") -> Script:
    stock = yield from _for_skus(AVAILABLE, skus)
    total = sum(units for _, units in stock)
    return f"The {len(stock)} products have {total} units available in all."


def ranked(extreme: str = "most", measure: str = "units sold") -> Script:
    """The product with the most or the least stock, demand or sales."""
    what = MEASURES[measure.lower()]
    if what == "sold":
        rows = yield from _for_skus(SOLD, days=120)
    else:
        rows = yield from _for_skus(AVAILABLE if what == "available" else REQUESTED)
    pick, word = (max, "most") if extreme.lower() == "most" else (min, "fewest")
    units = pick(row[1] for row in rows)
    names = [row[0] for row in rows if row[1] == units]
    return Say(
        " ".join(f"{sku} has the {word} units {what}: {units}." for sku in names),
        data={"sku": names[0], "units": units},
    )


def best_seller(skus: str) -> Script:
    sku, units = yield from _for_skus(BEST_SELLER, skus)
    return Say(f"{sku} sold the most: {units} units.", data={"sku": sku, "units": units})


def sold(skus: str, days: str) -> Script:
    sales = yield from _for_skus(SOLD, skus, days=int(days))
    return " ".join(f"{sku} sold {units} units in the last {n} days." for sku, units, n in sales)


def report(statistic: str, measure: str, days: str, skus: str) -> Script:
    """One of the reports in the catalogue."""
    statistic, measure = statistic.lower().replace("average", "mean"), measure.lower()
    figures = yield from _for_skus(
        REPORT.replace("REPORT", f"{statistic}_{measure}_{days}_days"), skus
    )
    what = f"daily {measure} over the last {days} days"
    return " ".join(
        f"The {statistic} of {sku}'s {what} is {round(value, 2)}." for sku, value in figures
    )


def products() -> Script:
    skus = yield from _run(Program(f"{ALL_SKUS}\ntext(skus);"))
    return f"The shop has {len(skus)} products: {', '.join(skus)}."


def shortages_by_hand() -> Script:
    return _describe((yield from _run(Program(SHORTAGES)))["shortages"])


def shortages_in_one_call() -> Script:
    return _describe((yield from _run(DirectCall("find_shortages")))["shortages"])


def late_orders(customers: str) -> Script:
    sentences, rows = [], []
    listed = _ids_in(customers)
    for customer_id in listed:
        late = yield from _run(Program(LATE_ORDERS, customer_id=customer_id))
        places = ", ".join(f"{order_id} is in {city}" for order_id, city in late)
        label = "Late" if len(listed) == 1 else f"Late for {customer_id}"
        sentences.append(f"{label}: {places}." if late else f"{customer_id} has no late orders.")
        rows += [{"order_id": order_id, "city": city} for order_id, city in late]
    return Say(" ".join(sentences), data={"late": rows})


def count_late_orders(customers: str) -> Script:
    answer = yield from late_orders(customers)
    assert isinstance(answer, Say)
    return Say(
        f"The number of late orders is {len(answer.data['late'])}. {answer.text}", data=answer.data
    )


def orders_of(customers: str) -> Script:
    sentences = []
    for customer_id in _ids_in(customers):
        orders = yield from _run(Program(ORDERS, customer_id=customer_id))
        every = {order_id: total for order_id, total, _ in orders}
        waiting = {order_id: total for order_id, total, delivered in orders if not delivered}
        sentences += [
            f"{customer_id} has {_counted(every)}.",
            f"Not yet delivered: {_counted(waiting)}.",
        ]
    return " ".join(sentences)


def whereabouts(orders: str) -> Script:
    shipments = yield from _run(Program(SHIPMENTS, orders=_ids_in(orders)))
    return " ".join(
        f"{s['order_id']} was last seen in {s['city']}, and goes by {s['carrier']}."
        for s in shipments
    )


def refund(orders: str) -> Script:
    sentences = []
    for order_id in _ids_in(orders):
        done = yield DirectCall("refund_order", order_id=order_id)
        sentences.append(f"I refunded {done['amount']} dollars for {done['order_id']}.")
    return " ".join(sentences)


def _run(program: Program) -> Printed:
    yield Search(*program.tool_names)
    return (yield program)


def _for_skus(code: str, skus: str = "", **constants: object) -> Printed:
    """Run a program for the SKUs that the question names, or else for all of them."""
    if skus:
        return _run(Program(code, skus=_ids_in(skus), **constants))
    return _run(Program(ALL_SKUS + code, **constants))


def _ids_in(words: str) -> list[str]:
    """Split a list of ids. The shop's are spelt as it spells them: "SKU 123" is sku_123."""
    return [
        each.lower().replace(" ", "_") if re.fullmatch(r"(?i)(sku|cus|ord)[_ ]\d+", each) else each
        for each in re.split(BETWEEN_IDS, words, flags=re.IGNORECASE)
    ]


def _counted(totals: dict[str, int]) -> str:
    if not totals:
        return "no orders"
    orders = "1 order" if len(totals) == 1 else f"{len(totals)} orders"
    return f"{orders} worth {sum(totals.values())} dollars ({', '.join(totals)})"


def _describe(shortages: list[dict[str, object]]) -> Say:
    sentences = [f"{s['sku']} is short by {s['short_by']}." for s in shortages]
    return Say(" ".join(sentences) or "None is short.", data={"shortages": shortages})
