"""Finds why a judge's command failed, among the warnings, stack traces and help that it printed."""

from __future__ import annotations

import contextlib
import json
import re

import click

from gatekeeper.rungs.judge import envelopes

_MOST_LINES = 3  # from the end of the output, where no line is marked as an error
# As `ERROR: ...`, `fatal: ...`, `KeyError: ...`, `API Error: ...` or `tool: error: ...`.
_ERROR_LINE = re.compile(r"(?im)^(?:\S+ )?[\w.]*(?:error|exception|fatal)(?: \[\w+\])?: \S.*")
# A warning goes on through the indented lines and the list items below it.
_WARNING = re.compile(r"(?im)^(?:\S+ ){0,2}\[?\w*(?:warn(?:ing)?|notice)\b.*(?:\n(?:[ \t]+|- ).*)*")
_STACK_FRAME = re.compile(r"(?m)^[ \t]+at .*")
_HELP = re.compile(r"(?ims)^usage: .*")


def stated_error(stdout: str, stderr: str) -> str:
    """The last failure that the program marks as one, in JSON of its own or by a word such as `Error:`; or ""."""
    streams = [click.unstyle(stream) for stream in (stdout, stderr)]
    in_json = [envelopes.unwrap(stream)[1] for stream in streams]
    marked = [line for stream in streams for line in _ERROR_LINE.findall(_WARNING.sub("", stream))]
    return _innermost(next(filter(None, [*in_json, *reversed(marked)]), ""))


def last_words(stdout: str, stderr: str) -> str:
    """The end of the output, without what cannot be the cause; "" if nothing else is left."""
    for stream in (stderr, stdout):
        text = _HELP.sub("", _STACK_FRAME.sub("", _WARNING.sub("", click.unstyle(stream))))
        if lines := [line for line in text.splitlines() if line.strip()]:
            return "\n".join(lines[-_MOST_LINES:])
    return ""


def _innermost(message: str) -> str:
    """Programs quote the server's JSON whole. Put the message that it holds in its place."""
    before, brace, rest = message.partition("{")
    with contextlib.suppress(ValueError, RecursionError):
        match json.JSONDecoder().raw_decode(brace + rest)[0]:
            case {"error": {"message": str(inner)}} | {"error": str(inner)} | {"message": str(inner)} if inner:
                return before + _innermost(inner)
    return message
