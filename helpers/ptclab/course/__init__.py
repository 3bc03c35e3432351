"""The shop, its tools, the comparison tasks and the exercises' checks."""

from .offline import fenced, run_program
from .shop import SHOP, TODAY, Shop
from .tools import (
    SHOP_TOOLS,
    find_shortages,
    get_demand,
    get_inventory,
    get_sales,
    get_shipment,
    list_orders,
    list_skus,
)

__all__ = [
    "SHOP",
    "SHOP_TOOLS",
    "TODAY",
    "Shop",
    "fenced",
    "find_shortages",
    "get_demand",
    "get_inventory",
    "get_sales",
    "get_shipment",
    "list_orders",
    "list_skus",
    "run_program",
]
