"""Put a room of learners on one `ptclab serve`, for the benchmark and for a test."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psutil
from openai import OpenAI
from serving import served

from ptclab import Run, definitions, run, tool
from ptclab.course import fenced, list_orders, list_skus
from ptclab.course.tasks import late_cities
from ptclab.course.tools import Demand, Inventory, Shipment


@dataclass
class Outcome:
    right: int
    repeated_calls: int
    requests: int
    throttled: int
    seconds: float

    def __str__(self) -> str:
        return (
            f"{self.right} right, {self.repeated_calls} repeated calls, {self.requests} requests, "
            f"{self.throttled} throttled, {self.seconds:.2f} s"
        )


def learner(client: OpenAI, seat: int, start: threading.Barrier) -> tuple[bool, int, list[Run]]:
    """Everyone asks the same questions, with data of their own, so that a mix-up would show."""
    ran: list[str] = []

    @tool
    def get_inventory(sku: str) -> Inventory:
        ran.append("inventory")
        return Inventory(sku, 1000 + 10 * seat)

    @tool
    def get_demand(sku: str) -> Demand:
        ran.append("demand")
        return Demand(sku, seat)

    @tool
    def get_shipment(order_id: str) -> Shipment:
        ran.append(order_id)
        return Shipment(order_id, "road", f"depot {seat}")

    tools = (get_inventory, get_demand, list_orders, get_shipment)
    questions = ("Compare inventory with demand for sku_123.", "Which of cus_3's orders are late?")
    places = ", ".join(f"{order} is in depot {seat}" for order in late_cities("cus_3"))
    start.wait()
    stock, late = (run(client, "any", q, tools, on_wait=lambda _: None) for q in questions)
    right = (
        f"{1000 + 9 * seat} units are left" in str(stock.answer)
        and late.answer == f"Late: {places}."
    )
    return right, len(ran) - len(set(ran)), [stock, late]


def hold_class(learners: int, rpm: int | None) -> Outcome:
    with served(*(["--rpm", str(rpm)] if rpm else [])) as (url, _):
        clients = [OpenAI(base_url=url, api_key="any") for _ in range(learners)]
        run(clients[0], "any", fenced("text('V8 has started')"))
        started: list[float] = []
        start = threading.Barrier(learners, lambda: started.append(time.perf_counter()), timeout=60)
        with ThreadPoolExecutor(learners) as pool:
            seats = list(pool.map(learner, clients, range(learners), [start] * learners))
        seconds = time.perf_counter() - started[0]
    exchanges = [exchange for *_, runs in seats for done in runs for exchange in done.exchanges]
    right, repeated = sum(seat[0] for seat in seats), sum(seat[1] for seat in seats)
    return Outcome(right, repeated, len(exchanges), sum(len(e.retries) for e in exchanges), seconds)


def memory_after_abandoning(*counts: int) -> list[float]:
    """Megabytes in the server and its worker after so many programs, each paused holding 1 MB."""
    sizes = []
    with served() as (url, pid):
        client, server = OpenAI(base_url=url, api_key="any"), psutil.Process(pid)
        for number in range(1, max(counts) + 1):
            code = (
                f"const held = Array(125000).fill({number}.5); await tools.list_skus(); text(held)"
            )
            body = {"input": fenced(code), "tools": definitions([list_skus])}
            client.responses.create(model="any", store=False, extra_body=body)
            if number in counts:
                sizes.append(
                    sum(p.memory_info().rss for p in [server, *server.children(True)]) / 1e6
                )
    return sizes
