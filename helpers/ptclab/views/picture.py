"""A matplotlib figure as a PNG, which every notebook viewer shows, trusted or not."""

import io
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

INK, MUTED = "#1b1f24", "#57606a"
MODE_COLOURS = {"plain": "#999999", "parallel": "#0072b2", "programmatic": "#d55e00"}


@dataclass(frozen=True, repr=False)
class Picture:
    png: bytes
    description: str

    @classmethod
    def of(cls, figure: Figure, description: str, dpi: int = 110) -> Self:
        buffer = io.BytesIO()
        _make_legible(figure)
        # An opaque card keeps its contrast on a light or a dark page.
        figure.savefig(
            buffer, format="png", dpi=dpi, facecolor="white", metadata={"Software": None}
        )
        return cls(buffer.getvalue(), description)

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.png)

    def __repr__(self) -> str:
        return self.description

    def _repr_png_(self) -> tuple[bytes, dict[str, str]]:
        return self.png, {"alt": self.description}


def _make_legible(figure: Figure) -> None:
    """Matplotlib's own font has no Japanese, Thai or Hindi, so borrow the system's fonts for those.

    A character that no font has is drawn as its escape.
    """
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        for character in dict.fromkeys(text.get_text().replace("\n", "")):
            if family := _family_with(character):
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), family])))
            else:
                text.set_text(text.get_text().replace(character, ascii(character)[1:-1]))


@cache
def _family_with(character: str) -> str | None:
    fonts = font_manager.fontManager.ttflist
    for font in sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name)):
        # The "last resort" font has every character, each drawn as a box.
        regular = (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
        if regular and font_manager.get_font(font.fname).get_char_index(ord(character)):
            return font.name
    return None
