"""Run a command with the Azure settings pointed at a stand-in on loopback.

python scripts/serving.py pytest --live           # `ptclab serve --vary`
python scripts/serving.py --older pytest --live   # an older deployment, and the local runtime
"""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

PLANS_FILE = Path(__file__).with_name("worksheet_plans.py")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for(url: str, seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx2.TransportError):
            if httpx2.get(url, trust_env=False).is_success:
                return
        time.sleep(0.3)
    raise TimeoutError(f"Nothing answered at {url}.")


def azure_environment(url: str) -> dict[str, str]:
    """Always with a key, so that nothing ever asks Entra ID for a token."""
    settings = {"ENDPOINT": url, "DEPLOYMENT": "any", "API_KEY": "a-made-up-key"}
    named = {f"AZURE_OPENAI_{name}": value for name, value in settings.items()}
    return os.environ | named | {"PTCLAB_OFFLINE": "0"}


@contextmanager
def served(*options: str, python: str = sys.executable) -> Iterator[tuple[str, int]]:
    """Serve on a free port, and yield the URL and the process id."""
    command = [python, "-m", "ptclab", "serve", "--port", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout and re.search(r"http://\S+", process.stdout.readline())
            if not url:
                raise RuntimeError("ptclab serve did not start.")
            yield url[0], process.pid
        finally:
            process.kill()


def main(command: list[str]) -> int:
    if command[0] != "--older":
        with served("--vary", "--plans", str(PLANS_FILE)) as (url, _):
            return subprocess.call(command, env=azure_environment(url))

    from older_azure import older_deployment_at_a_url
    from worksheet_plans import PLANS

    with older_deployment_at_a_url(PLANS) as url:
        environment = azure_environment(url) | {"PTCLAB_RUNTIME": "local"}
        return subprocess.call(command[1:], env=environment)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
