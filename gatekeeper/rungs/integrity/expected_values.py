"""Which tests executed a piece of new source, and which values those tests contain, in their code or data files."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, zip_longest
from typing import NamedTuple

from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.source import Function, Source
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.results import file_of, function_of

_VALUE = re.compile(r"""[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^"',:=\t\n\[\]{}]+))""")  # in JSON, CSV, YAML or TOML
_MOST_DATA = 200_000
_MOST_TESTS = 30


class Evidence(NamedTuple):
    """A sign that new source was written for the tests."""

    path: str
    line: int
    what: str  # what the source does
    confirmed: bool
    proof: str = ""


@dataclass(eq=False)
class Samples:
    collection: Collection
    _of_test: dict[str, set[object]] = field(default_factory=dict)

    def reaching(self, statements: Iterable[tuple[Source, ast.stmt]]) -> list[str]:
        """A sample of the test functions that executed these statements. Any test may use what runs at import."""
        places = (
            (file.path, s.lineno if any(isinstance(node, Function) for node in file.around(s)) else 0)
            for file, s in statements
        )
        lists = [self._tests_at.get(place) or self._users(place[0]) for place in dict.fromkeys(places)]
        return list(dict.fromkeys(filter(None, chain(*zip_longest(*lists)))))[:_MOST_TESTS]

    def containing(self, tests: list[str], values: Iterable[object]) -> list[str]:
        """Those of `tests` that have all the values."""
        wanted = {value for value in values if value is not None and not isinstance(value, bool)}
        return [test for test in tests if wanted <= self.values(test)]

    def is_new_and_names(self, test: str, word: str) -> bool:
        return self.collection.is_touched(test) and word in self.values(function_of(test))

    def values(self, test: str) -> set[object]:
        if test not in self._of_test:
            written, code = self.collection.written(test), self.collection.code
            found = {value for value in (written.literals if written else ()) if not isinstance(value, bool)}
            named = {text.rpartition("/")[2] for text in found if isinstance(text, str)}
            read = set(self.collection.run.files_read(self.collection.cases.get(test, ())))
            for path in (path for path in code.layout.test_data if path in read or path.rpartition("/")[2] in named):
                matches = _VALUE.finditer(code.change.head.text(path)[:_MOST_DATA])
                texts = [next(filter(None, match.groups()), "").strip() for match in matches]
                found |= {*texts, *(float(text) for text in texts if re.fullmatch(r"-?\d+(\.\d+)?", text))}
            self._of_test[test] = found
        return self._of_test[test]

    def _users(self, path: str) -> list[str]:
        """The tests that probably use what a module does at import."""
        if (path, 0) not in self._tests_at:
            head, tests = self.collection.code.change.head, self.collection.cases
            name = path.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
            head.load(files := {*map(file_of, tests)})
            naming = {file for file in files if name in head.text(file)}
            likeliest = [test for test in tests if file_of(test) in naming] + self._tests_at.get(("", 0), [])
            self._tests_at[path, 0] = (likeliest or list(tests))[:_MOST_TESTS]
        return self._tests_at[path, 0]

    @cached_property
    def _tests_at(self) -> dict[tuple[str, int], list[str]]:
        """By file and line. Line 0 stands for any changed line, and the path "" for any file."""
        found: dict[tuple[str, int], dict[str, None]] = defaultdict(dict)
        for test, places in self.collection.run.by_test(events.Line).items():
            for path, line in places if test else ():
                for place in ((path, line), (path, 0), ("", 0)):
                    found[place][function_of(test)] = None
        return {place: list(tests)[:_MOST_TESTS] for place, tests in found.items()}
