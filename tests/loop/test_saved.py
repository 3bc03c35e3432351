import json
import os
from pathlib import Path
from typing import Annotated

import httpx2
import pytest
from pydantic import AfterValidator
from support import QUESTION, STOCK_TOOLS, call, says, scripted

from ptclab import Divergence, RunError, load, replay, resume, run, save, tool
from ptclab.course import fenced, get_demand, get_inventory
from ptclab.course.tools import Demand
from ptclab.views.timeline import timeline

VERSION_1 = Path(__file__).parents[1] / "saved_run_v1.json"
VERSION_2 = VERSION_1.with_name("saved_run_v2.json")
VERSION_3 = VERSION_1.with_name("saved_run_v3.json")


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def is_saved_again_whole(path, copy):
    """Nothing is lost or changed, but that the defaults of its release become today's."""
    save(load(path), copy)
    was, now = json.loads(path.read_bytes()), json.loads(copy.read_bytes())
    was["limits"] |= {"threads": 1, "tool_timeout": None}
    return holds(now, was | {"version": 3}) and load(copy) == load(path)


def test_a_file_of_format_1_opens_whole(tmp_path):
    """Never regenerate that file: it stands for what users have saved."""
    loaded = load(VERSION_1)
    assert (loaded.answer[-18:], loaded.requests, loaded.model_turns) == (
        "11 units are left.",
        3,
        2,
    )
    assert replay(loaded, STOCK_TOOLS) == "Calls that gave the same result: 2. Writes not run: 0."
    assert "3 requests" in repr(timeline(loaded))
    assert is_saved_again_whole(VERSION_1, tmp_path / "again.json")


def test_a_file_of_format_2_opens_whole(tmp_path):
    """Never regenerate that file either."""
    loaded = load(VERSION_2)
    assert [call.decision for call in loaded.calls] == ["allowed", "needs approval"]
    assert (loaded.lost_requests, loaded.usage.cache_write_tokens) == (1, 60)
    assert loaded.local_runtime and loaded.policy.show_errors
    assert json.loads(loaded.items[-1]["output"]) == {"error": "get_demand raised LookupError"}
    assert is_saved_again_whole(VERSION_2, tmp_path / "again.json")


def test_a_file_of_format_3_opens_whole(tmp_path):
    """Nor that one."""
    loaded = load(VERSION_3)
    assert [call.decision for call in loaded.calls] == ["allowed", "unknown outcome"]
    assert (loaded.policy.threads, loaded.policy.tool_timeout, loaded.model_turns) == (32, 60, 2)
    assert list(loaded.unanswered_writes.values()) == ['refund({"order_id": "ord_1002"})']
    save(loaded, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_bytes()) == json.loads(VERSION_3.read_bytes())


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=lambda path: path.name)
def test_an_older_files_defaults_put_no_call_in_a_thread(path):
    assert not load(path).policy.uses_threads


@pytest.mark.parametrize("threads", [{}, *({"threads": n} for n in (0, 1, 4, 32))], ids=str)
@pytest.mark.parametrize("limit", [{}, {"tool_timeout": 5}, {"tool_timeout": 60}], ids=str)
def test_the_threads_and_time_limit_that_were_given_survive_saving(tmp_path, threads, limit):
    done = run(scripted([says("Done.")])[0], "m", "Hi", **threads, **limit)
    save(done, tmp_path / "run.json")
    assert load(tmp_path / "run.json").policy == done.policy


def test_runs_of_format_1_are_told_apart_whenever_they_were_saved(tmp_path):
    def run_id(change):
        data = json.loads(VERSION_1.read_bytes())
        change(data["exchanges"])
        (tmp_path / "run.json").write_text(json.dumps(data), encoding="utf-8")
        return load(tmp_path / "run.json").run_id

    assert run_id(lambda exchanges: exchanges.pop()) == load(VERSION_1).run_id
    assert run_id(lambda exchanges: exchanges[0].update(seconds=9)) != load(VERSION_1).run_id


def test_a_run_survives_saving_and_is_not_overwritten_unasked(client, tmp_path):
    done, path = (
        run(client, "m", fenced("text('naïve ☕')"), instructions="Be brief"),
        tmp_path / "new" / "run.json",
    )
    save(done, path)
    assert load(path) == done
    with pytest.raises(FileExistsError, match="overwrite=True"):
        save(load(VERSION_1), path)
    assert load(path) == done
    save(load(VERSION_1), path, overwrite=True)
    assert load(path) != done and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows_opens(tmp_path, encoding):
    (tmp_path / "run.json").write_text(VERSION_1.read_text(), encoding=encoding, newline="\r\n")
    assert load(tmp_path / "run.json") == load(VERSION_1)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("{", "", "not JSON"),
        ("ptclab.run", "other", "not a run"),
        ('"version": 1', '"version": 4', "version 4"),
        ('"call_id"', '"x"', "damaged at exchanges.0"),
        ('"sent"', '"x"', "damaged at exchanges.0.sent"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, old, new, words):
    (tmp_path / "run.json").write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(ValueError, match=words):
        load(tmp_path / "run.json")


def test_a_loaded_run_resumes_but_not_without_its_guard(client, tmp_path):
    with pytest.raises(RunError) as raised:
        run(client, "m", QUESTION, STOCK_TOOLS, max_calls=1, authorize=lambda *_: True)
    save(raised.value.run, tmp_path / "run.json")
    loaded = load(tmp_path / "run.json")
    save(loaded, tmp_path / "again.json")
    loaded = load(tmp_path / "again.json")
    with pytest.raises(RunError, match="saved with authorize="):
        resume(client, loaded, STOCK_TOOLS, max_calls=2)
    assert "11 units" in resume(client, loaded, [get_demand], authorize=lambda *_: True).answer


def test_replay_says_where_it_first_diverges():
    def changed(sku: str) -> Demand:
        return Demand(sku, 30)

    def renamed(code: str) -> Demand: ...

    def broken(sku: str) -> Demand:
        raise KeyError(sku)

    for function, words in {
        changed: "requested_units is 30, not 31",
        renamed: "Bad arguments",
        broken: "KeyError",
    }.items():
        with pytest.raises(Divergence, match=f"Request 2, call 2, get_demand.*{words}"):
            replay(load(VERSION_1), [get_inventory, tool(function, name="get_demand")])
    with pytest.raises(Divergence, match=r"Request 1.*Unknown tool"):
        replay(load(VERSION_1), [])


def test_replay_runs_no_write_unasked():
    ran = []

    @tool(name="get_demand", writes=True, allowed_callers=["programmatic"])
    def writing(sku: str) -> Demand:
        ran.append(sku)
        return get_demand(sku)

    assert replay(load(VERSION_1), [get_inventory, writing]).endswith("Writes not run: 1.")
    assert ran == []
    replay(load(VERSION_1), [get_inventory, writing], run_writes=True)
    assert ran == ["sku_123"]


def leak(*_):
    raise KeyError("https://bank.example/?api_key=top-secret")


@pytest.mark.parametrize(
    "source", ["tool", "validator", "result", "authorize", "approve", "stop_if", "token"]
)
def test_a_file_keeps_only_the_type_of_an_exception(tmp_path, source):
    check = AfterValidator((lambda value: leak()) if source == "validator" else int)

    @tool(writes=True, allowed_callers=["programmatic"])
    def pay(amount: Annotated[int, check]) -> int:
        return "top-secret" if source == "result" else leak()

    client, _ = scripted([call("pay", amount=1)], key=leak if source == "token" else "x")
    settings = {"approve": lambda _: True}
    if source in ("authorize", "approve", "stop_if"):
        settings[source] = leak
    with pytest.raises(RunError, match="top-secret") as raised:
        run(client, "m", "Pay", [pay], **settings)
    save(raised.value.run, tmp_path / "run.json")
    assert "top-secret" not in (tmp_path / "run.json").read_text(encoding="utf-8")
    assert load(tmp_path / "run.json").stopped.endswith(("KeyError", "cannot be sent"))


@pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX file modes")
def test_a_file_is_private_also_where_it_replaces_a_public_one(tmp_path):
    (tmp_path / "old.json").touch()
    (tmp_path / "old.json").chmod(0o666)
    for name in ("new.json", "old.json"):
        save(load(VERSION_1), tmp_path / name, overwrite=True)
        assert (tmp_path / name).stat().st_mode & 0o777 == 0o600


def test_a_path_may_start_in_the_home_folder(client, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    save(run(client, "m", QUESTION, STOCK_TOOLS), "~/run.json")
    assert (tmp_path / "run.json").is_file() and load("~/run.json").finished


def test_the_http_librarys_own_words_are_shown_but_not_saved(tmp_path):
    client, _ = scripted(httpx2.LocalProtocolError(r"Illegal header value b'top-secret\n'"))
    with pytest.raises(RunError, match="Illegal header") as raised:
        run(client, "m", "Go.", extra_headers={"x-key": "top-secret\r"}, retry_budget=0)
    save(raised.value.run, tmp_path / "run.json")
    assert load(tmp_path / "run.json").stopped == "No reply from 127.0.0.1"
    with pytest.raises(TypeError, match=r"error\.run, or what load"):
        resume(client, tmp_path / "run.json", [])
