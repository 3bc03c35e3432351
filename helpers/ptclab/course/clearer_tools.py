"""The shop's tools as lesson 11 improves them: ids by example, and results ready to use."""

from dataclasses import dataclass

from ..tools.tool import AnyTool, tool
from . import tools as plain
from .tools import get_shipment


@dataclass
class Product:
    sku: str
    available_units: int
    requested_units: int


@dataclass
class Products:
    products: list[Product]


@dataclass
class Order:
    order_id: str
    total: int
    delivered: bool
    late: bool


@dataclass
class Orders:
    orders: list[Order]


@dataclass
class Sales:
    sku: str
    units_sold: int


@tool
def get_product(sku: str) -> Product:
    """Return the stock and the demand of one product, such as "sku_100"."""
    available, requested = plain.get_inventory(sku), plain.get_demand(sku)
    return Product(sku, available.available_units, requested.requested_units)


@tool
def list_products() -> Products:
    """Return every product. Use: const {products} = await tools.list_products({})"""
    return Products([get_product(sku) for sku in plain.list_skus().skus])


@tool
def list_orders(customer_id: str) -> Orders:
    """Return the orders of one customer, such as "cus_0". Use: const {orders} = await ..."""
    listed = plain.list_orders(customer_id)
    late = [order for order in listed.orders if not order.delivered and order.due < listed.today]
    return Orders([Order(o.order_id, o.total, o.delivered, o in late) for o in listed.orders])


@tool
def get_sales(sku: str, days: int) -> Sales:
    """Return the units of one product sold in the last so many days, up to 120."""
    if not 1 <= days <= 120:
        raise ValueError("days must be from 1 to 120")
    return Sales(sku, sum(day.units for day in plain.get_sales(sku).days[-days:]))


CLEARER_TOOLS: list[AnyTool] = [get_product, list_products, list_orders, get_shipment, get_sales]
