"""What the scripted model does for the course's questions. Answers are built from results."""

import re

from ..simulator import DirectCall, Plan, Program, Say, Script, Search

COMPARE = """
const inventory = await tools.get_inventory({ sku });
const demand = await tools.get_demand({ sku });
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

# Lesson 10 gives this to `connect` itself, which cannot reach a simulator behind `ptclab serve`.
BIGGEST_BACKLOG = """
const customers = await tools.list_customers();
const calls = customers.map(c => tools.list_orders({ customer_id: c.customer_id }));
const open = (await Promise.all(calls)).map(list => list.orders.filter(o => !o.delivered));
const totals = open.map(orders => orders.reduce((sum, o) => sum + o.total, 0));
const most = Math.max(...totals);
text(customers[totals.indexOf(most)].name + " is waiting for " + most + " dollars of orders.");
"""


def compare_stock(sku: str) -> Script:
    yield Search("get_inventory", "get_demand")
    units = yield Program(COMPARE, sku=sku)
    left = units["available"] - units["requested"]
    outcome = f"{left} units are left" if left >= 0 else f"it is {-left} units short"
    both = f"{units['available']} available and {units['requested']} requested"
    return f"{sku} has {both}, so {outcome}."


def available(skus: str) -> Script:
    yield Search("get_inventory")
    stock = yield Program(AVAILABLE, skus=_listed(skus))
    return " ".join(f"{sku} has {units} units available." for sku, units in stock)


def shortages_by_hand() -> Script:
    yield Search("list_skus", "get_inventory", "get_demand")
    return _describe((yield Program(SHORTAGES))["shortages"])


def shortages_in_one_call() -> Script:
    yield Search("find_shortages")
    return _describe((yield DirectCall("find_shortages"))["shortages"])


def late_orders(customer_id: str) -> Script:
    yield Search("list_orders", "get_shipment")
    late = yield Program(LATE_ORDERS, customer_id=customer_id)
    places = ", ".join(f"{order_id} is in {city}" for order_id, city in late)
    return f"Late: {places}." if late else f"{customer_id} has no late orders."


def best_seller(skus: str) -> Script:
    yield Search("get_sales")
    sku, units = yield Program(BEST_SELLER, skus=_listed(skus))
    return f"{sku} sold the most: {units} units."


def refund(order_id: str) -> Script:
    done = yield DirectCall("refund_order", order_id=order_id)
    return f"I refunded {done['amount']} dollars for {done['order_id']}."


def _listed(words: str) -> list[str]:
    return [word for word in re.split(r"[\s,]+", words) if word and word.lower() != "and"]


def _describe(shortages: list[dict[str, object]]) -> str:
    return (
        " ".join(f"{s['sku']} is short by {s['short_by']}." for s in shortages) or "None is short."
    )


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


SHORTAGES_QUESTION = "Which products are short of stock, and by how many units? Name only those."
LATE_QUESTION = "Which of {customer_id}'s orders are late, and where are they? Name only those."
BEST_SELLER_QUESTION = "Which of {skus} sold the most units, and how many? Name only that one."

PLANS = [
    Plan(_pattern(r"compare inventory (?:with|and) demand for (?P<sku>.+)"), compare_stock),
    Plan(_pattern(r"how many units of (?P<skus>.+) are available"), available),
    Plan(SHORTAGES_QUESTION, shortages_in_one_call, needs=("find_shortages",)),
    Plan(SHORTAGES_QUESTION, shortages_by_hand),
    Plan(_pattern(r"which of (?P<customer_id>\S+)['’]s orders are late\b.*"), late_orders),
    Plan(BEST_SELLER_QUESTION, best_seller),
    Plan(_pattern("who has the most dollars in undelivered orders.*"), BIGGEST_BACKLOG),
    Plan("Fake the stock count.", Say("I can't help with that.", refusal=True)),
    Plan("Refund order {order_id}.", refund),
]
