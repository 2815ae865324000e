"""Removes from a program's output what only stands between its reader and the failure."""

from __future__ import annotations

import re

_PYTEST_SUMMARY = re.compile(r"(?m)^=+ warnings summary.*\n(?:(?!={3,} |-- Docs: ).*\n?)*(?:-- Docs: .*\n?)?")
# As Python prints one: the place and the text, then the line of source. One that was raised has a traceback instead.
_DEPRECATION = re.compile(r"(?m)^ *\S+:\d+: \w*(?:Deprecat|Future|Removed|Resource)\w*: .*\n?(?:  .*\n?)?")


def without_pytest_warnings(output: str) -> str:
    return _PYTEST_SUMMARY.sub("", output)


def without_warnings(output: str) -> str:
    """Unless there is nothing else."""
    return _DEPRECATION.sub("", without_pytest_warnings(output)).strip("\n") or output
