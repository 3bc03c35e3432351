"""Stored responses, which a request names by `previous_response_id` or `item_reference`."""

from typing import NamedTuple

from cachetools import LRUCache

from ...common import Item
from .. import limits
from ..errors import ServiceError
from ..locks import LOCK

BYTES_PER_DICT = 500  # roughly, beyond the text in it


class Stored(NamedTuple):
    items: list[Item]
    size: int


class Store:
    def __init__(self) -> None:
        self._entries: LRUCache[tuple[str, str], Stored] = LRUCache(
            limits.STORED_BYTES, getsizeof=lambda entry: entry.size
        )

    def keep(self, response_id: str, history: list[Item], output: list[Item]) -> None:
        """Store a response's whole history, and each item of its output under its own id."""
        self._put("response", response_id, history)
        for item in output:
            self._put("item", item["id"], [item])

    def history(self, response_id: str | None) -> list[Item]:
        if not response_id:
            return []
        if found := self._get("response", response_id):
            return found.items
        message = f"Previous response with id '{response_id}' not found."
        raise ServiceError(message, "previous_response_id", "previous_response_not_found")

    def resolved(self, item: Item) -> Item:
        """Return the item that a reference stands for. Any other item is returned as it is."""
        if item["type"] != "item_reference":
            return item
        if found := self._get("item", item["id"]):
            return found.items[0]
        raise ServiceError(
            f"Item with id '{item['id']}' not found. Items are kept only when 'store' is true, "
            "and only while the simulator runs. Send the item itself.",
            "input",
            status=404,
        )

    def _get(self, kind: str, key: str) -> Stored | None:
        with LOCK:
            return self._entries.get((kind, key))

    def _put(self, kind: str, key: str, items: list[Item]) -> None:
        size = sum(map(_size, items))
        if size <= limits.STORED_BYTES:
            with LOCK:
                self._entries[kind, key] = Stored(items, size)


def _size(item: Item) -> int:
    return BYTES_PER_DICT + sum(len(str(value)) for value in item.values())
