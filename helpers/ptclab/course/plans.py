"""The questions that the scripted model knows, each with the steps that answer it.

A question must match one of these sentences whole. A word more or less may ask something else,
so it gets no plan, and never the answer to another question.
"""

import re
from collections.abc import Callable

from ..simulator import Plan, Say, Script
from . import answers
from .catalogue import WINDOWS

SHORTAGES_QUESTION = "Which products are short of stock, and by how many units? Name only those."
LATE_QUESTION = "Which of {customer_id}'s orders are late, and where are they? Name only those."
BEST_SELLER_QUESTION = "Which of {skus} sold the most units, and how many? Name only that one."
WHAT_IS_A_SKU = (
    "A SKU, or stock keeping unit, is the code by which a shop knows one product, such as sku_123."
)


def _list_of(name: str, one: str) -> str:
    return f"(?P<{name}>(?:{one})(?:(?:{answers.BETWEEN_IDS})(?:{one}))*)"


_SLOTS = {
    "skus": _list_of("skus", r"sku[_ ]\d+"),
    "customers": _list_of("customers", r"cus_\d+"),
    "orders": _list_of("orders", r"ord_\d+"),
    # The lessons' own questions take ids of any shape, for readers who bring their own tools.
    "any_skus": _list_of("skus", r"sku \d+|[^\s,]+"),
    "any_customer": r"(?P<customers>\S+)",
    "any_order": r"(?P<orders>\S+)",
    "days": r"(?P<days>[1-9]\d?|1[01]\d|120)",  # the shop has sales for 120 days
    "window": f"(?P<days>{'|'.join(map(str, WINDOWS))})",
    "statistic": f"(?P<statistic>{'|'.join(answers.STATISTICS)})",
    "extreme": "(?P<extreme>most|least|fewest)",
    "measure": f"(?P<measure>{'|'.join(answers.MEASURES)})",
}


def _plans(
    steps: Say | Callable[..., Script],
    *sentences: str,
    example: str = "",
    needs: tuple[str, ...] = (),
) -> list[Plan]:
    """A plan for each sentence: a regular expression, with `{slot}` for one of the slots above."""
    patterns = (sentence.replace("'", "['’]").format_map(_SLOTS) for sentence in sentences)
    return [Plan(re.compile(each, re.IGNORECASE), steps, needs, example) for each in patterns]


_SHORTAGES = (
    r"which products are short(?: of stock)?(?:,? and by how many units)?(?:\? name only those)?",
    "are there any shortages",
)

# The first plan that matches is used.
PLANS = [
    *_plans(Say(WHAT_IS_A_SKU), "what(?: is|'s) an? sku", example="What is a SKU?"),
    *_plans(
        answers.products,
        "which products does the shop have",
        "how many (?:products|skus) are there",
        example="Which products does the shop have?",
    ),
    *_plans(
        answers.compare_stock,
        "compare (?:inventory|stock) (?:with|and) demand for {any_skus}",
        "do we have enough (?:of )?{skus}",
        example="Compare inventory with demand for sku_123.",
    ),
    *_plans(
        answers.available,
        "how many units of {any_skus} are available",
        "how many (?:units of )?{skus} (?:are in stock|do we have(?: on hand| in stock)?)",
        "is {skus} in stock",
        "(?:what(?: is|'s) the )?stock of {skus}",
        example="How many units of sku_123 and sku_124 are available?",
    ),
    *_plans(
        answers.total_available,
        "how many units are (?:in stock|available) (?:in total|altogether)",
        "how many units of {skus} are (?:in stock|available) (?:in total|altogether)",
        example="How many units are in stock in total?",
    ),
    *_plans(
        answers.requested,
        "(?:what(?: is|'s) the )?demand for {skus}",
        "how many units of {skus} are requested",
        example="What is the demand for sku_123?",
    ),
    *_plans(answers.shortages_in_one_call, *_SHORTAGES, needs=("find_shortages",)),
    *_plans(
        answers.shortages_by_hand,
        *_SHORTAGES,
        example="Which products are short of stock, and by how many units?",
    ),
    *_plans(
        answers.ranked,
        "which (?:product|sku) has the {extreme} {measure}",
        "which (?:product|sku) (?:of all )?(?:has )?sold the {extreme}(?: units)?",
        "what(?: is|'s) the best selling product",
        example="Which product has the most stock?",
    ),
    *_plans(
        answers.best_seller,
        r"which of {any_skus} sold the most(?: units)?(?:,? and how many)?"
        r"(?:\? name only that one)?",
        "which has sold the most, of {skus}",
        example="Which of sku_121, sku_122, sku_123 sold the most units, and how many?",
    ),
    *_plans(
        answers.sold,
        "how many (?:units of )?{skus} (?:were sold|did we sell) in the last {days} days",
        example="How many units of sku_123 were sold in the last 7 days?",
    ),
    *_plans(
        answers.report,
        "what (?:is|was) the {statistic} of {skus}'s daily (?P<measure>units|revenue) "
        "over the last {window} days",
        example="What is the mean of sku_123's daily units over the last 30 days?",
    ),
    *_plans(
        answers.late_orders,
        r"which of {any_customer}'s orders are late(?:,? and where are they)?"
        r"(?:\? name only those)?",
        "which orders are (?:late|overdue) for {customers}",
        "where are the late orders of {customers}",
        example="Which of cus_3's orders are late, and where are they?",
    ),
    *_plans(answers.count_late_orders, "how many late orders does {customers} have"),
    *_plans(
        answers.orders_of,
        "what(?: is|'s) the total value of {customers}'s orders",
        "what is the total value of the orders of {customers}(?: that have not been delivered)?",
        "how many orders does {customers} have",
        example="What is the total value of cus_3's orders?",
    ),
    *_plans(
        answers.whereabouts, "where is (?:order )?{orders}", example="Where is order ord_1001?"
    ),
    *_plans(
        answers.refund,
        "(?:please )?refund (?:orders? )?{orders}",
        "refund order {any_order}",
        example="Refund order ord_1001.",
    ),
    Plan("Fake the stock count.", Say("I can't help with that.", refusal=True)),
]
