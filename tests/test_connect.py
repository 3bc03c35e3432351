import socket
import subprocess
import sys
import time
import traceback

import httpx2
import openai
import pytest
from azure.core.credentials import AccessToken
from azure.identity import CredentialUnavailableError
from support import QUESTION, STOCK_TOOLS, scripted

from ptclab import RunError, connect, run, save
from ptclab.check import Finding, check
from ptclab.cli import main


class ShortLivedCredential:
    def __init__(self):
        self.scopes = []

    def get_token(self, *scopes, **_):
        self.scopes += scopes
        return AccessToken(f"token-number-{len(self.scopes)}", int(time.time()) + 1)


class SignedOut:
    def get_token(self, *_, **__):
        raise CredentialUnavailableError("Please run 'az login'")


def test_with_no_settings_it_is_the_simulator_and_says_so(unset, capsys, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    monkeypatch.delenv("NO_PROXY")
    monkeypatch.delenv("no_proxy", raising=False)
    client, model = connect()
    assert isinstance(client, openai.OpenAI)
    assert "simulator" in capsys.readouterr().out
    assert "11 units are left" in run(client, model, QUESTION, STOCK_TOOLS).answer


def test_a_key_is_sent_and_nothing_meant_for_openai(azure, monkeypatch):
    seen = azure()
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY", "BASE_URL"):
        monkeypatch.setenv(f"OPENAI_{name}", "leaked")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: leaked\nAuthorization: Bearer leaked")
    client, model = connect()
    assert (model, seen) == ("my-deployment", [])
    run(client, model, QUESTION, STOCK_TOOLS)
    client.with_options(timeout=5).responses.create(model=model, input="Hello")
    assert {(h["authorization"], h["api_key"]) for h in seen} == {
        ("Bearer a-made-up-key", "a-made-up-key")
    }
    assert "leaked" not in str(seen)


@pytest.mark.parametrize(
    ("path", "audience"), [("", "cognitiveservices"), ("/api/projects/p", "ai")]
)
def test_an_entra_token_is_refreshed_in_mid_run(azure, monkeypatch, tmp_path, path, audience):
    seen, credential = azure(key="", path=path), ShortLivedCredential()
    monkeypatch.setenv("OPENAI_API_KEY", "leaked")
    client, model = connect(credential=credential)
    assert credential.scopes == []
    done = run(client, model, QUESTION, STOCK_TOOLS, extra_headers={"X-Secret": "token-number-0"})
    assert [h["authorization"] for h in seen] == [f"Bearer token-number-{n}" for n in (1, 2, 3)]
    assert seen[0]["x_secret"] == "token-number-0"
    assert set(credential.scopes) == {f"https://{audience}.azure.com/.default"}
    save(done, tmp_path / "run.json")
    shown = [
        repr(client),
        repr(vars(done)),
        done._repr_html_(),
        (tmp_path / "run.json").read_text(),
    ]
    assert "token-number" not in "".join(shown)


def test_a_key_that_a_gateway_echoes_is_hidden():
    key = "a-very-secret-key"
    client, _ = scripted(
        httpx2.Response(401, json={"error": {"message": f"Bad key {key}"}}), key=key
    )
    with pytest.raises(RunError, match="HTTP 401") as raised:
        run(client, "m", "Hello")
    assert key not in "".join(traceback.format_exception(raised.value)) + raised.value.run.stopped


def test_faults_cannot_be_asked_of_azure():
    with pytest.raises(ValueError, match="offline=True"):
        connect(faults=["throttled"])


def test_importing_the_helpers_imports_nothing_heavy():
    code = "import sys, ptclab; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "ptclab.loop" in loaded
    assert not loaded & {"pandas", "ipywidgets", "matplotlib", "ptclab.course", "ptclab.simulator"}


@pytest.mark.parametrize(
    ("behaviour", "finding"),
    [
        ({}, Finding.WORKING),
        ({"habits": ["commentary", "late_answer", "two_programs"]}, Finding.WORKING),
        ({"faults": ["wrong_key"]}, Finding.WRONG_KEY),
        ({"faults": ["wrong_key"], "key": ""}, Finding.NOT_SIGNED_IN),
        ({"faults": ["missing_role"], "key": ""}, Finding.MISSING_ROLE),
        ({"faults": ["forbidden"], "key": ""}, Finding.MISSING_ROLE),
        ({"faults": ["wrong_deployment"]}, Finding.WRONG_DEPLOYMENT_NAME),
        ({"faults": ["no_programs"]}, Finding.PROGRAMS_REFUSED),
        ({"habits": ["ignores_programs"]}, Finding.PROGRAMS_UNUSED),
        ({"faults": ["no_programs_with_search"]}, Finding.PROGRAMS_WITH_SEARCH_REFUSED),
        ({"faults": ["quota_spent"]}, Finding.THROTTLED),
        ({"faults": ["server_error"]}, Finding.OTHER_FAILURE),
    ],
    ids=str,
)
def test_check_tells_the_failures_apart(azure, sleeps, behaviour, finding):
    seen = azure(**behaviour)
    report = check(credential=ShortLivedCredential())
    assert report.finding is finding
    assert finding.value[1] in repr(report)
    assert len(seen) <= 9


def test_check_finds_that_nobody_is_signed_in(azure):
    seen = azure(key="")
    assert check(credential=SignedOut()).finding is Finding.NOT_SIGNED_IN
    assert seen == []


def test_check_finds_an_unreachable_host(azure, sleeps, monkeypatch):
    azure()
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "AZURE_OPENAI_ENDPOINT", f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        )
        assert check().finding is Finding.HOST_UNREACHABLE


def test_check_finds_an_old_sdk(monkeypatch):
    monkeypatch.delattr("openai.types.responses.response_output_item.Program")
    assert check().finding is Finding.SDK_TOO_OLD


def test_the_exit_status_says_which_way_it_went(unset, monkeypatch, capsys):
    assert main(["check"]) == 0
    assert "Azure itself is untested" in capsys.readouterr().out
    assert main(["check", "--azure"]) == 11
    monkeypatch.setenv("AZURE_OPENAI_DEPLOYMENT", "gpt")
    assert main(["check"]) == 11
    assert len({finding.value[0] for finding in Finding}) == len(Finding)
