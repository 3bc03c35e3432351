import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy
import pytest
from pydantic import AfterValidator
from support import call, says, scripted

from ptclab import AppUser, RunError, load, replay, resume, run, save, tool
from ptclab.course import run_program


@dataclass
class Paid:
    receipt: str
    card: str


@pytest.fixture
def bank():
    paid = []

    @tool(writes=True, safe_to_log=["amount", "receipt"])
    def pay(amount: int, card: str = "secret-card") -> Paid:
        if amount < 0:
            raise ValueError(f"cannot charge {card}")
        paid.append(amount)
        return Paid("r1", card)

    return pay, paid


def asks_to_pay(*amounts):
    calls = [
        call("pay", f"c{n}", None, amount=a, card="secret-card") for n, a in enumerate(amounts)
    ]
    return scripted(calls, [says("Paid.")])[0]


def test_a_write_is_direct_only(bank):
    pay, paid = bank
    assert "leave out 'programmatic'" in run_program("await tools.pay({amount: 1})", [pay]).answer
    with pytest.raises(RunError, match="allows direct callers only"):
        run(scripted([call("pay", amount=1)])[0], "m", "Pay", [pay], approve=lambda _: True)
    assert paid == []


@pytest.mark.parametrize(
    "approve", [None, lambda _: None, lambda _: False, lambda _: "no", lambda _: 1, lambda _: 1 / 0]
)
def test_nothing_but_true_approves_a_write(bank, approve):
    pay, paid = bank
    with pytest.raises(RunError):
        run(asks_to_pay(5), "m", "Pay", [pay], approve=approve)
    assert paid == []


def test_approval_can_come_later_but_cannot_override_authorisation(bank):
    (pay, paid), client = bank, asks_to_pay(5, 500)
    with pytest.raises(RunError, match="needs approval") as raised:
        run(
            client,
            "m",
            "Pay",
            [pay],
            user=100,
            authorize=lambda limit, c: c.arguments["amount"] <= limit,
        )
    with pytest.raises(RunError, match="not authorised"):
        resume(client, raised.value.run, [pay], approve=lambda _: True)
    assert paid == [5]


def test_each_write_is_authorised_after_the_one_before_has_run(bank):
    pay, paid = bank
    with pytest.raises(RunError, match="not authorised"):
        run(
            asks_to_pay(60, 60),
            "m",
            "Pay",
            [pay],
            approve=lambda _: True,
            authorize=lambda _, c: sum(paid) + c.arguments["amount"] <= 100,
        )
    assert paid == [60]


def test_a_write_overlaps_with_nothing_in_its_run_nor_with_itself_in_another():
    active, during_writes = [], []

    def busy(kind):
        active.append(kind)
        time.sleep(0.005)
        if kind == "write":
            during_writes.append(len(active))
        active.remove(kind)

    @tool(writes=True, allowed_callers=["programmatic"])
    def write() -> None:
        busy("write")

    @tool
    def read() -> None:
        busy("read")

    def mix(names):
        return run_program(
            f"await Promise.all({names}.map(name => tools[name]()))",
            [read, write],
            approve=lambda _: True,
            threads=32,
        )

    mix(["read", "read", "write", "write", "read", "write"])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(mix, [["write"] * 4] * 3))
    assert during_writes == [1] * 15


def test_the_model_cannot_supply_or_see_the_user():
    @tool
    def greet(user: AppUser[str]) -> int:
        return len(user)

    client, bodies = scripted([call("greet")], [says("Hello.")])
    assert run(client, "m", "Hi", [greet], user="the-real-user").calls[0].output == "13"
    assert "the-real-user" not in json.dumps(bodies)
    with pytest.raises(RunError, match="'user' was unexpected"):
        run_program("await tools.greet({user: 'admin'})", [greet], user="me")
    with pytest.raises(RunError, match="no user="):
        run_program("await tools.greet()", [greet])


def test_authorisation_judges_the_arguments_that_the_function_would_get():
    @tool
    def read(table: Annotated[str, AfterValidator(str.lower)]) -> str:
        return table

    with pytest.raises(RunError, match="not authorised"):
        run_program(
            "await tools.read({table: 'PAYROLL'})",
            [read],
            authorize=lambda _, c: c.arguments["table"] != "payroll",
        )


def test_the_audit_log_holds_only_the_values_named_as_safe(bank, caplog):
    caplog.set_level(logging.INFO, "ptclab.audit")
    for client in (asks_to_pay(5, -1, 7), scripted([call("secret-card\n")])[0]):
        with pytest.raises(RunError):
            run(client, "m", "Pay", [bank[0]], approve=lambda _: True)
    entries = [json.loads(r.getMessage()) for r in caplog.records if r.name == "ptclab.audit"]
    assert all(entry.pop("seconds") >= 0 for entry in entries)
    approved = {"tool": "pay", "caller": "direct", "decision": "approved"}
    assert entries == [
        approved | {"outcome": "done", "arguments": {"amount": 5}, "result": {"receipt": "r1"}},
        approved | {"outcome": "failed", "arguments": {"amount": -1}},
        approved | {"decision": "undecided", "outcome": "not run"},
        {
            "tool": "(unknown)",
            "caller": "programmatic",
            "decision": "unknown tool",
            "outcome": "not run",
        },
    ]
    assert "secret-card" not in str([vars(record) for record in caplog.records])


def test_a_nested_user_is_refused_because_the_model_could_set_it():
    def optional(user: AppUser[str] | None = None) -> int: ...

    with pytest.raises(TypeError, match="'user': AppUser"):
        tool(optional)


def test_wrapping_a_tool_cannot_lose_its_writes_mark(bank):
    for wrapped in (bank[0], partial(bank[0], card="x")):
        with pytest.raises(TypeError, match="writes=True again"):
            tool(wrapped, name="other")


def test_what_a_partial_binds_stays_with_the_application():
    def look_up(sku: str, api_key: str) -> int:
        """Look it up."""
        return len(api_key)

    bound = tool(partial(look_up, api_key="top-secret"), name="look_up")
    assert (
        "secret" not in str(bound.definition())
        and bound.definition()["description"] == "Look it up."
    )
    assert run_program("text(await tools.look_up({sku: 'a'}))", [bound]).answer == "10"


def test_replay_does_not_perform_a_declined_write(bank):
    (pay, paid), client = bank, asks_to_pay(5, 999)
    with pytest.raises(RunError, match="declined") as raised:
        run(client, "m", "Pay", [pay], approve=lambda c: c.arguments["amount"] < 10)
    done = resume(client, raised.value.run, [pay], results={"c1": Paid("declined", "")})
    replay(done, [pay], run_writes=True)
    assert paid == [5, 5]


def test_a_write_behind_a_hung_one_never_starts_and_a_late_result_is_saved(tmp_path):
    release, paid = threading.Event(), []

    @tool(writes=True)
    def pay(amount: int, card: str) -> int:
        release.wait(30)
        paid.append(amount)
        return amount

    stopped = []
    for amount, words in ((1, "no result within"), (2, "was not started")):
        with pytest.raises(RunError, match=words) as raised:
            run(asks_to_pay(amount), "m", "Pay", [pay], approve=lambda _: True, tool_timeout=0.1)
        stopped.append(raised.value.run)
    late = stopped[0].in_progress.jobs["c0"]
    release.set()
    late.ended.result(30)
    save(stopped[0], tmp_path / "run.json")
    assert load(tmp_path / "run.json").calls[0].output == "1"
    assert (paid, stopped[1].calls[0].status) == ([1], "not run")


def test_a_run_cannot_be_resumed_twice_at_once(bank):
    (pay, paid), client = bank, asks_to_pay(5)
    with pytest.raises(RunError) as raised:
        run(client, "m", "Pay", [pay])

    def approve_while_a_second_form_arrives(_):
        with pytest.raises(RuntimeError, match="already being resumed"):
            resume(client, raised.value.run, [pay], approve=lambda _: True)
        return True

    resume(client, raised.value.run, [pay], approve=approve_while_a_second_form_arrives)
    assert paid == [5]


def test_calls_refused_by_a_budget_are_audited(bank, caplog):
    caplog.set_level(logging.INFO, "ptclab.audit")
    with pytest.raises(RunError):
        run(asks_to_pay(1, 2), "m", "Pay", [bank[0]], max_calls=1)
    assert [r.audit["decision"] for r in caplog.records if r.name == "ptclab.audit"] == [
        "budget"
    ] * 2


@pytest.mark.parametrize(("answer", "allowed"), [(1, False), (None, False), (numpy.True_, True)])
def test_nothing_but_true_authorises_a_call(bank, answer, allowed):
    pay, paid = bank
    with suppress(RunError):
        run(asks_to_pay(5), "m", "Pay", [pay], authorize=lambda *_: answer, approve=lambda _: True)
    assert bool(paid) == allowed
