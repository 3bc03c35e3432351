"""Start `ptclab serve` and point the Azure settings at it. As a script: run a command that way."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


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


if __name__ == "__main__":
    with served("--vary") as (address, _):
        sys.exit(subprocess.call(sys.argv[1:], env=azure_environment(address)))
