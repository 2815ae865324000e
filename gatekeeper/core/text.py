"""Small helpers for decoding files and for wording messages."""

from __future__ import annotations

import codecs
import re
import time
from typing import Any

from gatekeeper.errors import UsageError


def decode(data: bytes) -> str:
    """Text as editors save it: UTF-8 or UTF-16, with or without a mark, else Windows-1252."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def parse_toml(data: bytes, name: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(decode(data))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{name}: not valid TOML: {error}; correct the syntax there") from None


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def day(seconds: float) -> str:
    """The date in UTC. A commit can carry any time at all."""
    return time.strftime("%Y-%m-%d", time.gmtime(min(seconds, 2**37)))


def clip(text: str, limit: int = 4000) -> str:
    """At most about `limit` characters, from both ends: the cause of a failure is often last."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]}\n[... {len(text) - limit} characters left out ...]\n{text[-(limit - limit // 3) :]}"


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def sanitize(text: str) -> str:
    """Escape control characters and break workflow commands, so that no terminal or CI runner obeys the text."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
    text = re.sub(controls, lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return re.sub(r"(?m)^([^\S\n]*):(?=:)", r"\1: ", re.sub(r"##(?=\w*\[)", "## ", text))


def name_some(names: list[str], most: int = 3) -> str:
    """List the first few names, as in 'a, b, c and 4 more'."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
