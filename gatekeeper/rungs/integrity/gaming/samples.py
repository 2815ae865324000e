"""Which tests executed a piece of new source, and which values those tests contain, in their code or data files."""

from __future__ import annotations

import ast
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from gatekeeper.core.sequences import in_turns
from gatekeeper.project.modules import short_module_name
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.source import Source
from gatekeeper.testing.collection import Collection
from gatekeeper.testing.results import file_of, function_of

# A value in JSON, CSV, YAML or TOML: in double quotes, in single quotes, or bare.
_VALUE = re.compile(r"""[ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|([^"',:=\t\n\[\]{}]+))""")
_MOST_DATA = 200_000  # characters that are read of a data file
_MOST_TESTS = 30  # an experiment runs them all


@dataclass(eq=False)
class Samples:
    """Looks up the tests that ran a statement, and the sample values, both inputs and answers, that tests contain."""

    collection: Collection  # of the main run
    _values_of_test: dict[str, set[object]] = field(default_factory=dict)
    _users_of_module: dict[str, list[str]] = field(default_factory=dict)

    @property
    def code(self) -> ParsedChange:
        return self.collection.code

    def reaching(self, statements: Iterable[tuple[Source, ast.stmt]]) -> list[str]:
        """A sample of the test functions that executed these statements. Any test may use what runs at import."""
        lists = []
        for file, statement in statements:
            is_in_a_function = file.function_around(statement) is not None
            seen = self._tests_by_line.get((file.path, statement.lineno)) if is_in_a_function else None
            lists.append(seen or self._likely_users(file.path))
        return in_turns(lists)[:_MOST_TESTS]

    def containing(self, tests: list[str], values: Iterable[object]) -> list[str]:
        """Return those of `tests` that contain all the values. None, True and False are too common, and are ignored."""
        wanted = {value for value in values if value is not None and not isinstance(value, bool)}
        return [test for test in tests if wanted <= self.values(test)]

    def old(self, tests: list[str]) -> list[str]:
        """Return the tests that the change neither added nor edited."""
        return [test for test in tests if not self.collection.is_touched(test)]

    def is_new_and_names(self, test: str, word: str) -> bool:
        """Whether the change added or edited the test, and the test contains the string `word`."""
        return self.collection.is_touched(test) and word in self.values(function_of(test))

    def values(self, test: str) -> set[object]:
        """The literals of a test function and its helpers, and the values in the data files that it names or reads."""
        if test not in self._values_of_test:
            written = self.collection.written(test)
            found = {value for value in (written.literals if written else ()) if not isinstance(value, bool)}
            named = {posixpath.basename(text) for text in found if isinstance(text, str)}
            read = set(self.collection.run.files_read(self.collection.cases.get(test, ())))
            for path in self.code.layout.test_data:
                if path in read or posixpath.basename(path) in named:
                    found |= _values_in(self.code.change.head.text(path)[:_MOST_DATA])
            self._values_of_test[test] = found
        return self._values_of_test[test]

    def base_had(self, values: Iterable[object]) -> bool:
        """Whether the source that the change edits already had all these values, in any form."""
        texts = map(str, values)
        return all(each in (self._base_words if re.fullmatch(r"\w+", each) else self._base_text) for each in texts)

    def _likely_users(self, path: str) -> list[str]:
        """Return tests that probably depend on what a module does at import, which no test is seen to run."""
        if path not in self._users_of_module:
            ran_the_module = [
                test for test, lines in self._lines_by_test.items() if path in (file for file, _ in lines)
            ]
            users = ran_the_module or self._guess_users(path) or list(self.collection.cases)
            self._users_of_module[path] = users[:_MOST_TESTS]
        return self._users_of_module[path]

    def _guess_users(self, path: str) -> list[str]:
        """Return the tests whose file names the module, followed by those that ran any other changed line."""
        head, tests = self.code.change.head, self.collection.cases
        module = short_module_name(path)
        files = {*map(file_of, tests)}
        head.load(files)
        files_naming_it = {file for file in files if module in head.text(file)}
        naming_it = [test for test in tests if file_of(test) in files_naming_it]
        ran_changed_code = list(self._lines_by_test)
        return list(dict.fromkeys(naming_it + ran_changed_code))

    @cached_property
    def _lines_by_test(self) -> dict[str, list[tuple[str, int]]]:
        """The changed lines that each test function executed."""
        found: dict[str, list[tuple[str, int]]] = defaultdict(list)
        for test, lines in self.collection.run.by_test(events.Line).items():
            if test != events.AT_IMPORT:
                found[function_of(test)] += lines
        return dict(found)

    @cached_property
    def _tests_by_line(self) -> dict[tuple[str, int], list[str]]:
        found: dict[tuple[str, int], list[str]] = defaultdict(list)
        for test, lines in self._lines_by_test.items():
            for line in dict.fromkeys(lines):
                found[line].append(test)
        return {line: tests[:_MOST_TESTS] for line, tests in found.items()}

    @cached_property
    def _base_text(self) -> str:
        change = self.code.change
        return "\n".join(map(change.base.text, filter(self.code.layout.is_source, change.touched)))

    @cached_property
    def _base_words(self) -> set[str]:
        return set(re.findall(r"\w+", self._base_text))


def _values_in(data: str) -> set[object]:
    """Return the values in a data file's text, each as a string, and as a number too if it is one."""
    texts = {"".join(groups).strip() for groups in _VALUE.findall(data)}
    return {*texts, *(float(text) for text in texts if re.fullmatch(r"-?\d+(\.\d+)?", text))}
