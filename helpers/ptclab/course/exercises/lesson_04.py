"""The exercises of lesson 4, whose answers are programs."""

from collections.abc import Iterator
from datetime import date, timedelta
from random import Random
from typing import Any

from ..shop import SHOP, TODAY
from ..tools import SHOP_TOOLS
from .exercise import Case, Exercise, Facts, Mistake
from .observers import at_most, run_javascript

Row = dict[str, Any]
CITIES = ("Lyon", "Porto", "Graz", "Turin", "Bilbao", "Leipzig", "Gdansk", "Antwerp")

UNDELIVERED_VALUE = """
const { today, orders } = await tools.list_orders({ customer_id });
const open = orders.filter(order => !order.delivered);
text(open.reduce((sum, order) => sum + order.total, 0));
"""

SHORT_SKUS = """
const stockCalls = skus.map(sku => tools.get_inventory({ sku }));
const demandCalls = skus.map(sku => tools.get_demand({ sku }));
const stock = await Promise.all(stockCalls);
const demand = await Promise.all(demandCalls);
text(skus.filter((sku, i) => demand[i].requested_units > stock[i].available_units));
"""

DEAREST_LATE = """
const { today, orders } = await tools.list_orders({ customer_id });
const late = orders.filter(order => !order.delivered && order.due < today);
late.sort((a, b) => b.total - a.total);
if (late.length === 0) text("none");
else text((await tools.get_shipment({ order_id: late[0].order_id })).city);
"""

ASYNC_FILTER = """
text(skus.filter(async sku => {
  const results = await Promise.all([tools.get_inventory({ sku }), tools.get_demand({ sku })]);
  return results[1].requested_units > results[0].available_units;
}));
"""

REDECLARED = "The grader defines `{}`, so your program must not declare it again."
KEEPS_NOTHING = (
    "A `filter` keeps nothing if its test compares a field that does not exist, or if its function "
    "has braces and no `return`."
)


def customers(dice: Random) -> Iterator[Case]:
    """Each order is written as (total, days until it is due, delivered)."""
    histories = [
        [],
        [(40, -1, False)],
        [(25, 0, False)],
        [(30, -3, True)],
        [(9, -2, False), (120, -1, False), (85, -9, False)],
        [(70, -20, False), (300, 4, False), (200, -2, True), (8, -1, False)],
    ]
    for size in (2, 3, 4, 5, 6, 8):
        totals = dice.sample(range(5, 400), size)  # no ties, which 4.3 leaves open
        histories.append([(total, dice.randint(-9, 3), dice.random() < 0.3) for total in totals])
    for history in histories:
        orders = [
            {"total": total, "due": str(TODAY + timedelta(days)), "delivered": done, "city": city}
            for (total, days, done), city in zip(history, dice.sample(CITIES, 8), strict=False)
        ]
        yield {"customer_id": f"cus_{dice.randint(1, 6)}", "orders": orders}


def describe_orders(customer_id: str, orders: list[Row]) -> str:
    rows = [
        f"total {order['total']}, due {order['due']}, "
        f"{'delivered' if order['delivered'] else 'not delivered'}, seen in {order['city']}"
        for order in orders
    ]
    heading = f"customer_id = {customer_id!r}, and today is {TODAY}. The customer's orders:"
    return "\n    ".join([heading, *(rows or ["none"])])


def replace_orders(customer_id: str, orders: list[Row]) -> None:
    for order_id in [key for key, row in SHOP.orders.items() if row["customer_id"] == customer_id]:
        del SHOP.orders[order_id]
    for number, order in enumerate(orders, 2001):
        order_id, due = f"ord_{number}", date.fromisoformat(order["due"])
        ids = {"order_id": order_id, "customer_id": customer_id, "sku": "sku_101"}
        SHOP.orders[order_id] = order | ids | {"due": due}
        SHOP.shipments[order_id] = {"order_id": order_id, "carrier": "road", "city": order["city"]}


def observe_value(code: str, customer_id: str, orders: list[Row]) -> Facts:
    replace_orders(customer_id, orders)
    printed, _ = run_javascript(code, SHOP_TOOLS, customer_id=customer_id)
    return {"printed": printed}


def observe_city(code: str, customer_id: str, orders: list[Row]) -> Facts:
    replace_orders(customer_id, orders)
    printed, pauses = run_javascript(code, SHOP_TOOLS, customer_id=customer_id)
    look_ups = sum(calls.count("get_shipment") for calls in pauses)
    return {"printed": printed, "shipments looked up": at_most(1, look_ups)}


def products(dice: Random) -> Iterator[Case]:
    """A gap is the units requested less the units available."""
    gap_lists = [[], [-1], [0], [1], [3, 20], [20, -5, 3]]
    gap_lists += [[dice.choice((-8, -1, 0, 1, 2, 95)) for _ in range(n)] for n in (2, 3, 4, 5, 7)]
    for gaps in gap_lists:
        available = [dice.randint(8, 30) for _ in gaps]
        yield {
            "skus": [f"sku_{number}" for number in dice.sample(range(101, 131), len(gaps))],
            "available_units": available,
            "requested_units": [units + gap for units, gap in zip(available, gaps, strict=True)],
        }


def observe_shortages(
    code: str, skus: list[str], available_units: list[int], requested_units: list[int]
) -> Facts:
    SHOP.stock.update(zip(skus, available_units, strict=True))
    SHOP.demand.update(zip(skus, requested_units, strict=True))
    printed, pauses = run_javascript(code, SHOP_TOOLS, skus=skus)
    return {"printed": printed, "pauses": at_most(1, len(pauses))}


EXERCISES = {
    "4.1": Exercise(
        UNDELIVERED_VALUE,
        customers,
        observe=observe_value,
        describe=describe_orders,
        mistakes=[
            Mistake(REDECLARED.format("customer_id"), "const customer_id = 0;"),
            Mistake(
                "You add up the delivered orders too.",
                UNDELIVERED_VALUE.replace("!order.delivered", "true"),
            ),
            Mistake(
                "You add up the orders that have been delivered, not the others.",
                UNDELIVERED_VALUE.replace("!order.delivered", "order.delivered"),
            ),
            Mistake(
                "You add up only the late orders. Count every undelivered one, late or not.",
                UNDELIVERED_VALUE.replace("delivered", "delivered && order.due < today"),
            ),
            Mistake(
                "Your sum is NaN whenever there is an order to add. Adding `undefined` does that: "
                "it comes from a field that does not exist, or a function with no `return`.",
                UNDELIVERED_VALUE.replace("order.total", "order.amount"),
            ),
            Mistake(
                f"You print 0 for every customer. {KEEPS_NOTHING}",
                UNDELIVERED_VALUE.replace("!order.delivered", "{ !order.delivered }"),
            ),
            Mistake(
                "`reduce` fails on an empty list unless you give it a starting value.",
                UNDELIVERED_VALUE.replace(
                    "reduce((sum, order) => sum + order.total, 0)",
                    "map(order => order.total).reduce((sum, total) => sum + total)",
                ),
            ),
        ],
    ),
    "4.2": Exercise(
        SHORT_SKUS,
        products,
        observe=observe_shortages,
        mistakes=[
            Mistake(REDECLARED.format("skus"), "const skus = [];"),
            Mistake(
                "A SKU with exactly as many units as were requested is not short.",
                SHORT_SKUS.replace("_units > ", "_units >= "),
            ),
            Mistake(
                "You print the SKUs that have units to spare. Turn the comparison round.",
                SHORT_SKUS.replace("_units > ", "_units < "),
            ),
            Mistake(
                f"You print an empty array every time. {KEEPS_NOTHING}",
                SHORT_SKUS.replace("requested_units", "requested"),
            ),
            Mistake(
                "You print every SKU before any result has come. That happens when `filter` is "
                "given an `async` function: it does not wait, and every promise counts as true. "
                "Fetch with `map` and `Promise.all` first, and filter afterwards.",
                ASYNC_FILTER,
            ),
            Mistake(
                "You wait for one group of calls before you start the other. Start them all first.",
                SHORT_SKUS.replace(
                    "stockCalls = skus.map(sku => tools.get_inventory({ sku }))",
                    "stockCalls = await Promise.all(skus.map(sku => tools.get_inventory({ sku })))",
                ),
            ),
        ],
    ),
    "4.3": Exercise(
        DEAREST_LATE,
        customers,
        observe=observe_city,
        describe=describe_orders,
        mistakes=[
            Mistake(REDECLARED.format("customer_id"), "const customer_id = 0;"),
            Mistake(
                "You choose the late order with the lowest total.",
                DEAREST_LATE.replace("b.total - a.total", "a.total - b.total"),
            ),
            Mistake(
                "You choose the first late order, whatever its total. If you use `sort`, its "
                "function must return a number, such as `b.total - a.total`, not true or false.",
                DEAREST_LATE.replace("b.total - a.total", "0"),
            ),
            Mistake(
                "You read an order's id even when no order is late. Test the array's `length` "
                "first: in JavaScript, an empty array counts as true.",
                DEAREST_LATE.replace("late.length === 0", "!late"),
            ),
            Mistake(
                "You do not wait for the shipment. `await call().city` reads `city` first and "
                "waits afterwards, so write `(await call()).city`.",
                DEAREST_LATE.replace("(await tools", "await (tools"),
            ),
            Mistake("An order that is due today is not late.", DEAREST_LATE.replace("<", "<=")),
            Mistake(
                "An order that has been delivered is not late.",
                DEAREST_LATE.replace("!order.delivered", "true"),
            ),
            Mistake(
                "An order is late only if it was due before today.",
                DEAREST_LATE.replace("order.due < today", "true"),
            ),
        ],
    ),
}
