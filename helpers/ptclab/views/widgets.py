"""What the widgets and tables have in common: a plain twin for where they cannot be shown."""

from dataclasses import dataclass

import ipywidgets


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    def __repr__(self) -> str:
        return "(A widget appears here when you run this cell in JupyterLab.)"


@dataclass(frozen=True, repr=False)
class Shown:
    html: str
    text: str

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return self.html


def html_area() -> ipywidgets.HTML:
    area = ipywidgets.HTML()
    area.add_class("jp-RenderedHTMLCommon")  # the theme's own style for tables
    return area
