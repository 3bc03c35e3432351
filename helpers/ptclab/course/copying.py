"""Copy the lessons out of the installed package, in the layout that their links expect."""

import json
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
START = "jupyter lab --notebook-dir=. notebooks/01_client_setup.ipynb"
_LESSONS = "notebooks/[0-9][0-9]_*.ipynb"
_MATERIAL = (
    _LESSONS,
    "notebooks/inventory_example.py",
    "notebooks/warehouse_server.py",
    "notebooks/shop_agent.py",
    "notebooks/test_shop_agent.py",
    "docs/*.md",
    "docs/*.png",
    ".env.example",
)
_GITIGNORE = """\
# Your key, and what the lessons write about your own data.
.env
.env.*
!.env.example
.ptclab-writes/
saved_runs/
*report.html

.ipynb_checkpoints/
.venv/
.virtual_documents/
__pycache__/
"""


def copy_lessons(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the files that were written, and those left alone because they exist."""
    written, kept = [], []
    for name, content in sorted(_hand_out().items()):
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() or target.is_symlink():
            kept.append(name)
        else:
            target.write_bytes(content)
            written.append(name)
    return written, kept


def _hand_out() -> dict[Path, bytes]:
    # A wheel carries the lessons inside the package; a checkout has them two levels up.
    root = PACKAGE / "lessons" if (PACKAGE / "lessons").is_dir() else PACKAGE.parents[1]
    sources = {path.relative_to(root): path for pattern in _MATERIAL for path in root.glob(pattern)}
    for path in PACKAGE.rglob("*.py"):  # a reading copy, for the lessons' links to the source
        if not path.is_relative_to(PACKAGE / "lessons"):
            sources[Path("helpers/ptclab", path.relative_to(PACKAGE))] = path
    files = {name: path.read_bytes() for name, path in sources.items()}
    return files | {Path(".gitignore"): _GITIGNORE.encode(), Path("README.md"): _readme(root)}


def _readme(root: Path) -> bytes:
    lines = ["# ptclab", "", f"To start, run `{START}` from this folder.", ""]
    for lesson in sorted(root.glob(_LESSONS)):
        opening = "".join(json.loads(lesson.read_bytes())["cells"][0]["source"])
        title = opening.partition("\n")[0].removeprefix("# ")
        lines.append(f"- [{title}](notebooks/{lesson.name})")
    return "\n".join([*lines, ""]).encode()
