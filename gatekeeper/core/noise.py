"""Removes from a tool's output what differs between runs or tells the reader nothing."""

from __future__ import annotations

import re

_BANNER = re.compile(
    r"(?m)^(?:[=_!]{3,} .* [=_!]{3,}|[=_-]{20,}|(?:_ ){5,}_? *|platform \w+ -- Python .*"
    r"|(?:rootdir|configfile|cachedir|plugins|testpaths): .*)$\n?"
)
_NOISE = (
    (re.compile(r"(?m)^-{3,} (Captured .*?) -{3,}$"), r"\1:"),
    # pytest's tmp_path, then Gatekeeper's own folders. Of a copy, the path inside the project is kept.
    (re.compile(r"(?<![\w./-])[\w./-]*/pytest-of-[\w.-]+/pytest-\d+(?:/popen-gw\d+)?(?:/[\w.-]+)?"), "<tmp>"),
    (re.compile(r"(?<![\w./-])/[\w./-]*?/gk-\w{8}/copy-\d+/[^/\s]+/"), ""),
    (re.compile(r"(?<![\w./-])/[\w./-]*?/gk-\w{8}(?:/[a-z]+\d*\b)?(?:/tmp\w{8})?"), "<tmp>"),
    (re.compile(r"(?<![\w./-])(?:/private)?(?:/var)?/(?:tmp|folders/[\w/]+/T)/tmp\w{8}"), "<tmp>"),
    # pytest shortens long values in the middle, which can leave only the end of an address.
    (re.compile(r" at 0x[0-9a-fA-F]{6,}| id='\d{9,}'|(?<=\.\.\.)(?:a?t )?(?:0?x)?[0-9a-f]{4,12}(?=>)"), ""),
    (re.compile(r"\b0x[57f][0-9a-f]{11}\b"), "0x..."),
)


def tidy(text: str) -> str:
    """Without pytest's banners, the paths of temporary folders, and memory addresses."""
    text = _BANNER.sub("", text)
    for pattern, replacement in _NOISE:
        text = pattern.sub(replacement, text)
    return text
