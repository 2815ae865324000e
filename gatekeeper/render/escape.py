"""Escapes text from a pull request, so that it stays plain text in GitHub's Markdown."""

from __future__ import annotations

import re

from gatekeeper.core.text import sanitize

# No backslash stops GitHub from acting on a mention, a URL, an issue number or an emoji name. A code span does.
_ACTIVE = re.compile(r"@\w|://|www\.|#\d|\bGH-\d|(?<![\w:]):[\w+-]+:", re.IGNORECASE)
_PIECE = re.compile(r"`([^`]+)`|[^\s`]+|.")
_MARKUP = re.compile(r"[\\`*\[\]~$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[#+=-])")


def inline(text: str) -> str:
    """One line of prose. Its own `code spans` are kept."""
    parts: list[str] = []
    after_code = False
    for piece in _PIECE.finditer(" ".join(sanitize(text).split())):
        is_code = bool((piece[1] or "").strip() or _ACTIVE.search(piece[0]))
        if is_code:
            parts.append(" " * after_code + code(piece[1] or piece[0]))  # two spans that touch would read as one
        else:
            escaped = _MARKUP.sub(r"\\\g<0>", piece[0])
            parts.append(escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;"))
        after_code = is_code
    return _BLOCK_START.sub(r"\1\\\2", "".join(parts))


def cell(text: str) -> str:
    return inline(text).replace("|", "\\|")


def code(text: str) -> str:
    text = sanitize(text).replace("\n", "\\n")
    ticks, pad = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{text or ' '}{pad}{ticks}"


def block(text: str, language: str = "") -> str:
    text = sanitize(text).strip("\n")
    ticks = _ticks(text, 3)
    language = language or ("diff" if re.search(r"(?m)^@@ ", text) else "text")
    return f"{ticks}{language}\n{text}\n{ticks}"


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def folded(title: str, body: str) -> str:
    """Both are Markdown already."""
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
