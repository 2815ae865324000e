"""Chooses the tests to put a fault before. One that notices it is enough, so a line that many reach gets a few."""

from __future__ import annotations

from collections.abc import Collection as Tests
from dataclasses import dataclass
from functools import cached_property

from gatekeeper.mutation.survivors import MOST_TEST_FUNCTIONS
from gatekeeper.project.modules import short_module_name
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of, function_of

_MOST_FILES = 3  # each has to be collected; a judgement
_LEAST_FOR_MOST_OF_THE_SUITE = 3  # test functions


@dataclass(frozen=True, eq=False)
class TestChoice:
    collection: Collection  # of the main run

    @property
    def run(self) -> Observations:
        return self.collection.run

    @cached_property
    def passing(self) -> set[str]:
        """The test functions that passed, and failed in none of their cases."""
        return {*map(function_of, self.run.passed)} - {*map(function_of, self.run.failures)}

    @cached_property
    def touched(self) -> set[str]:
        """Those of them that the change wrote or edited."""
        changed_files = self.collection.code.change.touched
        return {test for test in self.passing if file_of(test) in changed_files and self.collection.is_touched(test)}

    def among(self, reaching: Tests[str], path: str) -> list[str]:
        """Return all of a few tests. Of many, take the change's own, and those in files that name the module."""
        if len(reaching) <= MOST_TEST_FUNCTIONS:
            return sorted(reaching)
        name = short_module_name(path)
        likeliest = sorted(reaching, key=lambda test: (test not in self.touched, name not in file_of(test), test))
        files = list(dict.fromkeys(map(file_of, likeliest)))[:_MOST_FILES]
        return sorted([test for test in likeliest if file_of(test) in files][:MOST_TEST_FUNCTIONS])

    def for_module(self, path: str) -> list[str]:
        """No record ties a test to what runs at import. Take the change's own, or those named after the module."""
        named = {test for test in self.passing if short_module_name(path) in file_of(test)}
        return self.among(self.touched or named or self.passing, path)

    def is_most_of_the_suite(self, tests: Tests[str]) -> bool:
        return len(tests) >= max(_LEAST_FOR_MOST_OF_THE_SUITE, len(self.passing) / 2)
