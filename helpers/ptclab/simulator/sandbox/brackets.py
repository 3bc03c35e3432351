"""Say which bracket, string or comment is left open in a program that does not parse.

V8 parses a program inside a function, so its own message often blames that function's brackets.
"""

import re
from collections import Counter
from typing import NamedTuple

from pygments.lexer import inherit
from pygments.lexers.javascript import JavascriptLexer
from pygments.token import Error, Punctuation, String

_CLOSER_OF = {"(": ")", "[": "]", "{": "}", "${": "}", "`": "`"}


class _Lexer(JavascriptLexer):
    # Pygments would end a template's `${` at the first `}`, even that of an object inside it.
    tokens = {"interp-inside": [(r"\{", Punctuation, "#push"), inherit]}  # noqa: RUF012


class _Mark(NamedTuple):
    text: str
    line: int


def unclosed(code: str) -> str | None:
    """Describe the first thing that is not closed, or closes nothing."""
    marks = _marks(code)
    counts = Counter(mark.text for mark in marks)
    indents = [len(line) - len(line.lstrip()) for line in code.split("\n")]
    opened: list[_Mark] = []
    suspects: list[_Mark] = []
    for mark in marks:
        if mark.text in ("'", '"'):
            return f"Missing {mark.text}: a string is not closed on its line (line {mark.line})"
        if mark.text == "/*":
            return f"Missing */: a comment is never closed (line {mark.line})"
        if opened and mark.text == _CLOSER_OF[opened[-1].text]:
            opener = opened.pop()
            # A closer further left than its opener's line was probably meant for an outer one.
            if indents[mark.line - 1] < indents[opener.line - 1]:
                suspects.append(opener)
        elif mark.text in _CLOSER_OF:
            opened.append(mark)
        elif opened and _missing(_CLOSER_OF[opened[-1].text], counts) > 0:
            break
        else:
            return f"Unexpected {mark.text}: it matches no open bracket (line {mark.line})"
    if not opened:
        return None
    if [each.text for each in opened[-2:]] == ["${", "`"]:
        opened.pop()  # that backtick was meant to end the template, not to start another
    last = opened[-1]
    inner = (each for each in suspects if each.text == last.text and each.line > last.line)
    text, line = next(inner, last)
    return f"Missing {_CLOSER_OF[text]}: the {text} on this line is never closed (line {line})"


def _missing(closer: str, counts: Counter[str]) -> int:
    """How many more of a closer the program needs. It is negative if there are too many."""
    return (
        sum(counts[opener] for opener in _CLOSER_OF if _CLOSER_OF[opener] == closer)
        - counts[closer]
    )


def _marks(code: str) -> list[_Mark]:
    """The brackets and backticks that count, up to the start of any string or comment left open."""
    marks, line = [], 1
    for start, kind, text in _Lexer().get_tokens_unprocessed(code):
        is_bracket = text in (*_CLOSER_OF, *_CLOSER_OF.values())
        is_lone_quote = kind is Error and text in ("'", '"')
        spans_lines = kind in (String.Single, String.Double) and re.search(r"(?<!\\)\n", text)
        if is_bracket and (kind in (Punctuation, String.Interpol) or text == "`"):
            marks.append(_Mark(text, line))
        elif kind is Error and code.startswith("/*", start):
            return [*marks, _Mark("/*", line)]
        elif is_lone_quote or spans_lines:
            return [*marks, _Mark(text[0], line)]
        line += text.count("\n")
    return marks
