"""What real endpoints are reported to do, each against a stand-in on loopback."""

import datetime
import ipaddress
import ssl
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mock_endpoint import failure, reply
from openai import OpenAI
from support import STOCK_TOOLS, call, says
from werkzeug import Response
from werkzeug.serving import make_server

from ptclab import RunError, load, resume, run, save
from ptclab.common import ENCRYPTED_REASONING

DONE = {"status": "completed", "output": [says("Done.")]}


@pytest.fixture
def stand_in(serve):
    def start(respond):
        server = serve(respond)
        return OpenAI(base_url=f"{server.url}/v1", api_key="a-made-up-key"), server.seen

    return start


def error_of(client, **settings):
    with pytest.raises(RunError) as raised:
        run(client, "m", "Hi", STOCK_TOOLS, **settings)
    return raised.value


def without_reasoning(request):
    """Reported of gpt-4.1-mini and others: microsoft/amplifier#199, earendil-works/pi#6228."""
    if ENCRYPTED_REASONING in request.json.get("include", []):
        return failure(400, message="Encrypted content is not supported with this model.")
    if len(request.json["input"]) == 1:
        return reply(DONE | {"output": [call("get_inventory", sku="sku_123")]})
    return reply(DONE)


@pytest.mark.parametrize("given", [{}, {"include": ["message.output_text.logprobs"]}])
def test_our_own_include_is_dropped_once_and_the_callers_stays(stand_in, given):
    client, seen = stand_in(without_reasoning)
    for _ in range(2):
        done = run(client, "m", "Hi", STOCK_TOOLS, **given)
        assert (done.answer, done.requests, done.lost_requests) == ("Done.", 2, 0)
        assert done.exchanges[0].retries == []
    assert [request.json.get("include") for request in seen[1:]] == [given.get("include")] * 4


def test_an_include_that_the_caller_gave_is_not_dropped(stand_in):
    error = error_of(stand_in(without_reasoning)[0], include=[ENCRYPTED_REASONING])
    assert "Encrypted content is not supported" in str(error)


def test_a_tool_choice_that_the_caller_gave_is_not_dropped(stand_in, sleeps):
    """vLLM with gpt-oss refuses any choice but auto: pydantic/pydantic-ai#3270."""
    client, seen = stand_in(lambda _: failure(501, message="Only 'auto' tool_choice is supported"))
    error = error_of(client, tool_choice="required")
    assert "Only 'auto'" in str(error)
    assert (len(seen), error.status, error.run.lost_requests) == (1, 501, 0)


@pytest.mark.parametrize(
    ("detail", "words"),
    [
        ("No such adapter", "HTTP 422: No such adapter"),
        (
            [
                {"input": {"input": "x" * 5000}, "loc": ["body", "user"], "msg": "Field required"},
                {"input": 7, "loc": ["body", "tools", 0], "msg": "Not a tool"},
            ],
            'HTTP 422: Field required at ["body", "user"]; Not a tool at ["body", "tools", 0]',
        ),
    ],
)
def test_a_422_gives_its_detail(stand_in, detail, words):
    """The two forms in FastAPI's guide, "Handling Errors"."""
    error = error_of(stand_in(lambda _: reply({"detail": detail}, 422))[0])
    assert (str(error), error.status) == (words, 422)


@pytest.mark.parametrize("body", [{"error": "model not found"}, {"reason": "model not found"}])
def test_an_error_of_another_shape_keeps_its_words(stand_in, body):
    assert "model not found" in str(error_of(stand_in(lambda _: reply(body, 404))[0]))


@pytest.mark.parametrize("text", ['{"status": "completed", "output": [{}]}', '{"status": "comp'])
def test_a_success_that_cannot_be_read_may_have_been_billed(stand_in, text):
    client, seen = stand_in(lambda _: Response(text, mimetype="application/json"))
    assert (error_of(client).run.lost_requests, len(seen)) == (1, 1)


def test_spent_quota_as_the_type_gets_one_attempt(stand_in, sleeps):
    """Documented at learn.microsoft.com/microsoft-cloud/dev/dev-proxy/concepts/openai-insufficient-quota."""
    spent = {"type": "insufficient_quota", "code": "credit_balance_exhausted", "message": "Top up."}
    client, seen = stand_in(lambda _: reply({"error": spent}, 429, **{"retry-after": "1"}))
    error = error_of(client)
    assert str(error) == "HTTP 429 (credit_balance_exhausted): Top up."
    assert (len(seen), sleeps, error.code) == (1, [], "insufficient_quota")


@pytest.mark.parametrize(
    ("code", "message", "advised"),
    [
        # Reported of an Azure deployment: ecryptoguru/lyrashield-engine.
        (None, "Unknown parameter: 'tools.programmatic_tool_calling'", True),
        # Reported of OpenAI's older models.
        (None, "Tool 'programmatic_tool_calling' is not supported with gpt-5.1", True),
        ("unknown_parameter", "Unknown parameter: 'tools[0].allowed_callers'.", True),
        ("unknown_parameter", "Unknown parameter: 'tools[0].output_schema'.", True),
        ("unknown_parameter", "Unknown parameter: 'reasoning.depth'.", False),
    ],
)
def test_a_refusal_of_programs_names_the_local_runtime(stand_in, code, message, advised):
    text = str(error_of(stand_in(lambda _: failure(400, code, message))[0]))
    assert message in text and ("PTCLAB_RUNTIME=local" in text) == advised


@pytest.mark.parametrize(
    ("usage", "missing"),
    [(None, True), ({"input_tokens": 0, "output_tokens": 0}, True), ({"input_tokens": 9}, False)],
)
def test_a_run_says_that_usage_is_missing(stand_in, tmp_path, usage, missing):
    """`usage` is optional in the SDK's own `Response`."""
    save(run(stand_in(lambda _: reply(DONE | {"usage": usage}))[0], "m", "Hi"), tmp_path / "run")
    assert load(tmp_path / "run").usage_missing == missing


def test_a_request_that_only_resumes_a_program_needs_no_usage(client):
    done = run(client, "m", "Compare inventory with demand for sku_123.", STOCK_TOOLS)
    assert (done.exchanges[1].usage.input_tokens, done.usage_missing) == (0, False)


def test_the_local_runtimes_extra_turn_is_counted_and_saved(stand_in, tmp_path):
    client, _ = stand_in(lambda _: reply(DONE | {"extra_turns": 1}))
    save(run(client, "m", "Hi"), tmp_path / "run")
    assert load(tmp_path / "run").model_turns == 2


@pytest.fixture
def behind_a_company_certificate(tmp_path):
    """An HTTPS endpoint whose certificate no system trusts: its URL, and that certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=A company"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = unsigned.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "root.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "root.pem", tmp_path / "key")
    server = make_server("127.0.0.1", 0, reply(DONE), ssl_context=context)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield f"https://127.0.0.1:{server.port}/v1", tmp_path / "root.pem"
    server.shutdown()


def test_an_untrusted_certificate_gets_one_attempt_and_advice_that_works(
    behind_a_company_certificate, sleeps, monkeypatch
):
    """HTTPX's guide, "Environment Variables", names SSL_CERT_FILE."""
    url, certificate = behind_a_company_certificate
    error = error_of(OpenAI(base_url=url, api_key="x"))
    assert "SSL_CERT_FILE" in str(error)
    assert (sleeps, error.run.lost_requests) == ([], 0)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert resume(OpenAI(base_url=url, api_key="x"), error.run, STOCK_TOOLS).answer == "Done."
