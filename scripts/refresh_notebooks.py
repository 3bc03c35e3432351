"""Run lessons on the simulator and save their outputs in place. With no arguments, all of them."""

import base64
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
WIDGET = "application/vnd.jupyter.widget-view+json"


def execute(path: Path) -> nbformat.NotebookNode:
    notebook: nbformat.NotebookNode = nbformat.read(path, as_version=4)
    NotebookClient(
        notebook,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": path.parent}},
    ).execute()
    return notebook


def refresh(path: Path) -> None:
    notebook = execute(path)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        # A saved widget has no kernel behind it and would show as an error, so only its text stays.
        for output in cell.outputs:
            output.get("data", {}).pop(WIDGET, None)
        cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)
    if path.name.startswith("01_"):  # its last picture is the README's
        shown = [out.get("data", {}) for cell in notebook.cells for out in cell.get("outputs", [])]
        pictures = [data["image/png"] for data in shown if "image/png" in data]
        (NOTEBOOKS.parent / "docs" / "timeline.png").write_bytes(base64.b64decode(pictures[-1]))


if __name__ == "__main__":
    os.environ["PTCLAB_OFFLINE"] = "true"  # as conftest.py sets it
    for lesson in [Path(name) for name in sys.argv[1:]] or sorted(NOTEBOOKS.glob("*.ipynb")):
        print(lesson.name, flush=True)
        refresh(lesson)
