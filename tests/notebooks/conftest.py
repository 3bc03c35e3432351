"""A real JupyterLab, started as the README starts it, and a Chromium to work it with."""

import os
import secrets
import shutil
import subprocess
import sys

import psutil
import pytest
from lab import Lab
from playwright.sync_api import expect, sync_playwright
from serving import free_port, wait_for

from ptclab.cli import copy_lessons

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def chromium():
    if chosen := os.getenv("PTCLAB_CHROMIUM"):
        return chosen
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    return next(found, None) or pytest.skip("no Chromium on PATH or in PTCLAB_CHROMIUM")


@pytest.fixture(scope="module")
def lab_environment():
    """What Lab's kernels get. A test file may override it."""
    return dict(os.environ)


@pytest.fixture(scope="module")
def lab_server(chromium, lab_environment, tmp_path_factory):
    """Yield the folder, the address and the token. Lab works on a copy, with fresh settings."""
    folder, home = tmp_path_factory.mktemp("course"), tmp_path_factory.mktemp("jupyter")
    copy_lessons(folder)
    settings = home / "lab" / "user-settings" / "@jupyterlab" / "notebook-extension"
    settings.mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    port, token = free_port(), secrets.token_hex()
    command = [
        *(sys.executable, "-m", "jupyterlab"),
        *("--notebook-dir=.", "notebooks/01_client_setup.ipynb"),
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--port-retries=0"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    places = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")
    environment = lab_environment | dict.fromkeys(places, str(home)) | {"JUPYTER_TOKEN": token}
    with (home / "log.txt").open("wb") as log:
        server = psutil.Popen(
            command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT
        )
    try:
        wait_for(f"http://127.0.0.1:{port}/api")
        yield folder, f"http://127.0.0.1:{port}", token
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
        server.wait()


@pytest.fixture
def lab(chromium, lab_server):
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        page = browser.new_page(viewport={"width": 1400, "height": 1000})
        page.set_default_timeout(PATIENCE_MS)
        yield Lab(page, *lab_server)
        browser.close()
