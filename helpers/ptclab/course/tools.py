"""The shop's read-only tools."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import TypeVar

from ..tools.tool import AnyTool, tool
from .shop import SHOP, TODAY

T = TypeVar("T")


@dataclass
class Inventory:
    sku: str
    available_units: int


@dataclass
class Demand:
    sku: str
    requested_units: int


@dataclass
class Skus:
    skus: list[str]


@dataclass
class Order:
    order_id: str
    sku: str
    total: int
    due: date
    delivered: bool


@dataclass
class Orders:
    today: date
    orders: list[Order]


@dataclass
class Shipment:
    order_id: str
    carrier: str
    city: str


@dataclass
class DaysSales:
    day: date
    units: int


@dataclass
class Sales:
    sku: str
    days: list[DaysSales]


@dataclass
class Shortage:
    sku: str
    short_by: int


@dataclass
class Shortages:
    shortages: list[Shortage]


@tool
def get_inventory(sku: str) -> Inventory:
    """Return the units available for a SKU."""
    return Inventory(sku, _find(SHOP.stock, sku))


@tool
def get_demand(sku: str) -> Demand:
    """Return the units requested for a SKU."""
    return Demand(sku, _find(SHOP.demand, sku))


@tool
def list_skus() -> Skus:
    """Return the SKU of every product."""
    return Skus(list(SHOP.products))


@tool
def list_orders(customer_id: str) -> Orders:
    """Return today's date and a customer's orders. Late means undelivered and due before today."""
    _find(SHOP.customers, customer_id)
    rows = [row for row in SHOP.orders.values() if row["customer_id"] == customer_id]
    return Orders(
        TODAY, [Order(r["order_id"], r["sku"], r["total"], r["due"], r["delivered"]) for r in rows]
    )


@tool
def get_shipment(order_id: str) -> Shipment:
    """Return the carrier of an order and the city where it was last seen."""
    return Shipment(**_find(SHOP.shipments, order_id))


@tool
def get_sales(sku: str) -> Sales:
    """Return the units of a SKU sold on each of the last 120 days."""
    sold = _find(SHOP.daily_sales, sku)
    return Sales(
        sku, [DaysSales(TODAY - timedelta(len(sold) - n), units) for n, units in enumerate(sold)]
    )


@tool
def find_shortages() -> Shortages:
    """Return every product with more units requested than available."""
    gaps = {sku: SHOP.demand[sku] - SHOP.stock[sku] for sku in SHOP.products}
    return Shortages([Shortage(sku, gap) for sku, gap in gaps.items() if gap > 0])


SHOP_TOOLS: list[AnyTool] = [
    get_inventory,
    get_demand,
    list_skus,
    list_orders,
    get_shipment,
    get_sales,
]


def _find(table: Mapping[str, T], key: str) -> T:
    if key not in table:
        ids = list(table)
        raise LookupError(f"the shop has no {key!r}, only {ids[0]} to {ids[-1]}")
    return table[key]
