"""Install ptclab into a new environment, away from the checkout, and use it as a reader would.

Usage: check_install.py PYTHON SOURCE, where SOURCE is a wheel or a git URL.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from links import broken_links
from serving import azure_environment, served


def check_install(python: str, source: str, folder: Path) -> None:
    scripts = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    offline = os.environ | {"PTCLAB_OFFLINE": "1"}

    def output(*command: str | Path, env: dict[str, str] = offline) -> str:
        return subprocess.check_output(command, cwd=folder, env=env, text=True)

    output(python, "-m", "venv", "venv")
    output(scripts / "python", "-m", "pip", "install", "--quiet", "--prefer-binary", source)
    assert "All working" in output(scripts / "ptclab", "check")

    output(scripts / "ptclab", "notebooks", "course")
    lessons = sorted((folder / "course" / "notebooks").glob("*.ipynb"))
    assert len(lessons) == 14 and not broken_links(folder / "course")
    assert (folder / "course" / ".env.example").exists()
    ran = output(
        scripts / "jupyter",
        "nbconvert",
        "--execute",
        "--to=notebook",
        "--stdout",
        "--log-level=ERROR",
        lessons[2],
    )
    assert "11 units are left" in ran
    assert " passed" in output(scripts / "pytest", "-q", "course/notebooks/test_shop_agent.py")

    with served(python=str(scripts / "python")) as (url, _):
        live = azure_environment(url)
        assert "All working" in output(scripts / "ptclab", "check", "--azure", env=live)
        example = output(scripts / "python", "course/notebooks/inventory_example.py", env=live)
        assert "11 units are left" in example
    print(f"{output(scripts / 'python', '--version').strip()}: {source} installs and works.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check_install(sys.argv[1], sys.argv[2], Path(scratch))
