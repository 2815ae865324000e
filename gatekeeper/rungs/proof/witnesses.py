"""Chooses old tests that show whether a mutant breaks everything, and so says nothing about one new test."""

from __future__ import annotations

import posixpath
import re

from gatekeeper.evidence.choosing_tests import TestChoice
from gatekeeper.testing.collection import Test
from gatekeeper.testing.results import file_of

_MOST_WITNESSES = 3
_MOST_FILES_READ = 40


def witnesses_for(test: Test, choice: TestChoice) -> list[str]:
    """Return an unchanged test from each of the few files beside the test's own that use most of its names."""
    code, folder = choice.collection.code, posixpath.dirname(test.path)
    unchanged = sorted(each for each in choice.passing if file_of(each) not in code.change.touched)
    beside = [path for path in dict.fromkeys(map(file_of, unchanged)) if posixpath.dirname(path) == folder]
    code.change.head.load(beside[:_MOST_FILES_READ])
    shared = {
        path: len(test.names & {*re.findall(r"\w+", code.change.head.text(path))}) for path in beside[:_MOST_FILES_READ]
    }
    files = sorted(shared, key=lambda path: -shared[path])[:_MOST_WITNESSES]

    def likeness(other: str) -> int:
        return len(test.names & choice.collection.describe(other).names)

    return [max((each for each in unchanged if file_of(each) == path), key=likeness) for path in files]
