import json
import os
import stat

import pytest
from ipywidgets import Widget
from mock_endpoint import model

from ptclab import connect, run
from ptclab.check import setup_form
from ptclab.connection.settings import choose
from ptclab.connection.variables import AZURE, OTHER

KEY = "0f" * 16
SAVED = f"{AZURE.url}=https://old.invalid\n{AZURE.model}=gpt\n{AZURE.key}={KEY}\n"


@pytest.fixture
def dotenv(unset, tmp_path, monkeypatch):
    """The place of the course's .env, as seen from its notebooks folder."""
    (tmp_path / "course" / "notebooks").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "course" / "notebooks")
    return tmp_path / "course" / ".env"


@pytest.fixture
def unchecked(monkeypatch):
    monkeypatch.setattr("ptclab.check.form.check", lambda on_line: None)


def submit(form=None, **fields):
    form = form or setup_form()
    for name, value in fields.items():
        getattr(form, name).value = value
    form.button.click()
    return form


def widget_state():
    return json.dumps(Widget.get_manager_state())


def test_the_form_saves_checks_and_leaves_connect_on_the_new_settings(dotenv, serve):
    server, form = serve(model()), setup_form()
    form.choice.value, form.key.value = OTHER, f" {KEY} "
    assert KEY not in widget_state()
    submit(form, url=f"{server.url}/v1", model="<b>")
    assert "Nothing was saved" in form.result.value and not dotenv.exists()
    submit(form, model="small&fast")
    assert "All working" in form.result.value and "small&amp;fast" in form.result.value
    assert KEY not in widget_state() + repr(form)
    run(*connect(), "Hello")
    assert server.seen[-1].authorization.token == KEY
    assert {path.name for path in dotenv.parent.iterdir()} == {".env", "notebooks"}
    assert (dotenv.parents[1] / ".env").read_text() == ""  # another project's, further up


@pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX file modes")
def test_the_file_becomes_private(dotenv, unchecked):
    dotenv.write_text(SAVED)
    dotenv.chmod(0o644)
    submit()
    assert stat.S_IMODE(dotenv.stat().st_mode) == 0o600


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_other_lines_are_kept(dotenv, unchecked, encoding):
    others = '# Büro\nexport DATABASE="two\nlines"  # mine\n\nnot a setting\n'
    dotenv.write_text(f"{others}set {AZURE.model}=x\n{SAVED}LAST=1", encoding, newline="\r\n")
    submit(model="newer")
    text = dotenv.read_text(encoding="utf-8")
    assert text.startswith(others) and "\nLAST=1\n" in text
    assert (choose()[0].model, choose()[0].key) == ("newer", KEY)


def test_a_saved_key_does_not_follow_a_changed_endpoint(dotenv, unchecked):
    dotenv.write_text(SAVED)
    submit(url="OLD.invalid/openai/v1/responses?api-key=pasted")
    assert choose()[0].key == KEY and "pasted" not in widget_state() + dotenv.read_text()
    form = submit(url="https://new.invalid")
    assert choose()[0].key is None and KEY not in dotenv.read_text()
    assert "it was removed" in form.result.value


def test_nor_does_a_key_in_the_environment(dotenv, unchecked, monkeypatch):
    dotenv.write_text(SAVED.replace(KEY, ""))
    monkeypatch.setenv(AZURE.key, KEY)
    assert "Saved" in submit(model="newer").result.value
    assert AZURE.key in submit(url="https://new.invalid").result.value
    assert choose()[0].host == "old.invalid"


def test_nor_does_a_key_that_was_typed_for_the_other_kind(dotenv, unchecked):
    form = setup_form()
    form.choice.value, form.key.value = AZURE, KEY
    submit(form, choice=OTHER, url="https://new.invalid/v1", model="m")
    assert choose()[0].key is None


def test_a_saved_key_can_be_removed(dotenv, unchecked):
    dotenv.write_text(SAVED)
    submit(keep_key=False)
    assert choose()[0].uses_entra


def test_going_to_the_simulator_and_back_loses_nothing(dotenv, unchecked):
    dotenv.write_text(SAVED)
    before, _ = choose()
    assert submit(choice=()).choice.label.startswith("The simulator")
    assert choose()[0] is None
    submit(choice=AZURE)
    assert choose()[0] == before


def test_changing_the_kind_of_endpoint_comments_the_old_one_out(dotenv, unchecked):
    dotenv.write_text(SAVED)
    submit(choice=OTHER, url="http://localhost:1/v1", model="m")
    settings, _ = choose()
    assert (settings.azure, settings.key, settings.local_runtime) == (False, None, True)
    assert f"# {AZURE.key}={KEY}\n" in dotenv.read_text()


@pytest.mark.parametrize(
    "fields",
    [
        {"model": KEY, "key": "my-deployment"},
        {"url": KEY},
        {"url": f"https://me:{KEY}@new.invalid"},
        {"url": "http://new.invalid"},
        {"model": ""},
        {"model": "m\nPTCLAB_OFFLINE=0"},
    ],
)
def test_bad_input_changes_nothing_and_leaves_no_key_on_the_page(dotenv, fields):
    dotenv.write_text(SAVED)
    assert "Nothing was saved" in submit(**fields).result.value
    assert dotenv.read_text() == SAVED and KEY not in widget_state()


def test_swapped_values_in_the_file_are_not_shown(dotenv):
    dotenv.write_text(f"{AZURE.url}=https://old.invalid\n{AZURE.model}={KEY}\n{AZURE.key}=gpt")
    assert "swapped" in setup_form().result.value and KEY not in widget_state()


@pytest.mark.parametrize(
    "name", ["PTCLAB_OFFLINE", AZURE.url, AZURE.model, AZURE.key, OTHER.model, "PTCLAB_RUNTIME"]
)
def test_a_variable_that_would_override_the_form_is_named(dotenv, monkeypatch, name):
    dotenv.write_text(SAVED)
    monkeypatch.setenv(name, "local" if name == "PTCLAB_RUNTIME" else "leftover.invalid")
    said = submit(model="newer").result.value
    assert "Nothing was saved" in said and name in said and dotenv.read_text() == SAVED
