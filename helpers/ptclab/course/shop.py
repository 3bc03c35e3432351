"""One made-up shop, the same on every machine. Money is in whole dollars."""

from __future__ import annotations

import random
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Table = dict[str, dict[str, Any]]

TODAY = date(2026, 3, 16)
_GOODS = ("kettle", "teapot", "mug", "tray", "jug", "bowl", "whisk", "ladle", "sieve", "grater")
_CUSTOMERS = (
    "Harbour Cafe",
    "Mill Bakery",
    "Corner Deli",
    "Station Diner",
    "Park Kiosk",
    "Hill Hotel",
)
_CITIES = ("Leipzig", "Rotterdam", "Lyon", "Antwerp", "Turin", "Bilbao", "Gdansk", "Porto", "Graz")


class Shop:
    """Tables of rows by id. Each `Shop()` is a fresh copy that a lesson may damage."""

    def __init__(self) -> None:
        dice = random.Random(7)
        self.products: Table = {}
        self.stock: dict[str, int] = {}
        self.demand: dict[str, int] = {}
        self.daily_sales: dict[str, list[int]] = {}
        names = [
            f"{material} {good}" for material in ("steel", "copper", "enamel") for good in _GOODS
        ]
        for number, name in enumerate(names, 101):
            sku = f"sku_{number}"
            self.products[sku] = {"sku": sku, "name": name, "price": dice.randint(6, 60)}
            self.stock[sku], self.demand[sku] = dice.randint(25, 99), dice.randint(13, 55)
            busiest = dice.randint(5, 20)
            self.daily_sales[sku] = [dice.randint(0, busiest) for _ in range(120)]
        self.stock["sku_123"], self.demand["sku_123"] = 42, 31

        self.customers: Table = {}
        self.orders: Table = {}
        self.shipments: Table = {}
        self.refunds: list[dict[str, Any]] = []
        for number, name in enumerate(_CUSTOMERS, 1):
            customer_id = f"cus_{number}"
            self.customers[customer_id] = {
                "customer_id": customer_id,
                "name": name,
                "email": f"{name.lower().replace(' ', '.')}@example.com",
                "credit_limit": 500 * dice.randint(2, 9),
            }
            for _ in range(12):
                self._add_order(customer_id, dice)

    def _add_order(self, customer_id: str, dice: random.Random) -> None:
        order_id = f"ord_{1001 + len(self.orders)}"
        product, quantity = dice.choice(list(self.products.values())), dice.randint(1, 9)
        due = TODAY + timedelta(days=dice.randint(-25, 10))
        delivered = due < TODAY and dice.random() < 0.6
        self.orders[order_id] = {
            "order_id": order_id,
            "customer_id": customer_id,
            "sku": product["sku"],
            "total": quantity * product["price"],
            "due": due,
            "delivered": delivered,
        }
        self.shipments[order_id] = {
            "order_id": order_id,
            "carrier": dice.choice(("road", "rail", "air")),
            "city": dice.choice(_CITIES),
        }

    def frame(self, table: str) -> pd.DataFrame:
        """Return "products" (with stock and demand), "customers", "orders" or "shipments"."""
        import pandas as pd

        frame = pd.DataFrame(getattr(self, table).values())
        frame = frame.set_index(frame.columns[0])
        if table == "products":
            frame["available"], frame["requested"] = pd.Series(self.stock), pd.Series(self.demand)
        return frame


SHOP = Shop()
