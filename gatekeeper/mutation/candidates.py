"""Chooses the mutants to try against a test, the likeliest to be caught first."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile, islice

from gatekeeper.mutation import data_files, declarations, mutants
from gatekeeper.mutation.mutants import Mutant
from gatekeeper.mutation.operators import Kind
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.syntax.outline import TestFunction
from gatekeeper.syntax.source import Definition, Function, Source, bound_by, is_inert, names_in, own_parts
from gatekeeper.testing.collection import Test
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import file_of

_UNTRACED = 12
_UNNAMED_FIRST = 40
_EMPTIED_ARGUMENTS = 6
_NOT_SEEN_RUNNING = 12
_DECLARED_NAMES = 3

Place = tuple[Source, ast.stmt]


@dataclass(eq=False)
class MutantFinder:
    """One for each change, so that all its tests share the mutants of a statement."""

    code: ParsedChange
    _mutants: dict[ast.stmt, list[Mutant]] = field(default_factory=dict)

    def of_statement(self, file: Source, statement: ast.stmt) -> list[Mutant]:
        if statement not in self._mutants:
            self._mutants[statement] = mutants.of_statement(file, statement, self.code.change.added_lines(file.path))
        return self._mutants[statement]

    def executed(self, run: Observations, test_files: frozenset[str] = frozenset()) -> list[Place]:
        """The source statements that a traced run reached, in the order that it did."""
        found: dict[ast.stmt, Source] = {}
        for path, line in run.reached():
            if self.code.layout.is_source(path) and path not in test_files and (file := self.code.file(path)):
                found |= dict.fromkeys(file.statements_on(line), file)
        return [(file, statement) for statement, file in found.items()]

    def against(self, test: Test, traced: Observations) -> Iterator[Mutant]:
        """Yield mutants of changed lines first, then of what the test names, then of the rest, its set-up last."""
        own = frozenset({test.path, *map(file_of, traced.results)} if isinstance(test, TestFunction) else ())
        executed = self.executed(traced, own)[::-1]  # what ran last is nearest to the answer
        words = [text for text in test.literals if isinstance(text, str) and len(text) > 2]
        tiers: list[list[Place]] = [[], [], [], []]
        in_body = self._first_run_by_the_body(test, traced)
        for file, statement in executed:
            named = any(node.name in test.names for node in file.around(statement) if isinstance(node, Definition))
            is_set_up = bool(in_body) and statement not in in_body
            tiers[0 if self.code.is_changed(statement) else 3 if is_set_up else 1 if named else 2].append(
                (file, statement)
            )
        yield from self._ranked(tiers[0], words)
        loaded = [place for place in self._loaded(test, executed) if place[0].path not in own]
        declared = list(islice(declarations.aimed_at(test, loaded), _DECLARED_NAMES))
        yield from (mutant for mutant in declared if mutant.line in self.code.change.added_lines(mutant.path))
        yield from self._ranked([place for place in loaded if self.code.is_changed(place[1])], words)
        used = {file.path for file, _ in (*executed, *loaded)}
        data = [path for path in data_files.used_by(self.code, test, traced, used) if path != test.path]
        yield from (
            m for path in data if path in self.code.change.touched for m in data_files.mutants_of(self.code, path, test)
        )
        yield from self._ranked(tiers[1], words)
        # A view is reached by its URL, not by name, and each mutant of what ran at import costs a new process.
        unnamed = self._ranked(tiers[2], words)
        yield from unnamed[:_UNNAMED_FIRST]
        yield from declared
        yield from self._ranked([place for place in loaded if bound_by(place[1]) & test.names], words)
        yield from (mutant for path in data for mutant in data_files.mutants_of(self.code, path, test))
        emptying = (mutant for tier in tiers[:2] for place in tier for mutant in mutants.emptying_arguments(*place))
        yield from islice(emptying, _EMPTIED_ARGUMENTS)
        unseen = self._ranked(self._named_but_not_seen_running(test, executed), words)[:_NOT_SEEN_RUNNING]
        yield from (replace(mutant, at_import=True) for mutant in unseen)
        yield from unnamed[_UNNAMED_FIRST:]
        yield from self._ranked(tiers[3], words)
        yield from self._ranked(loaded, words)
        if traced.of(events.StartedProcess):  # a child with an environment of its own is not traced
            yield from self._ranked(self._named_programs(test, executed), words)[:_UNTRACED]

    def _first_run_by_the_body(self, test: Test, traced: Observations) -> set[ast.stmt]:
        """The source statements that the test reached only after its set-up, which mostly just builds its inputs."""
        if not isinstance(test, TestFunction):
            return set()
        body = range(test.node.body[0].lineno, (test.node.end_lineno or 0) + 1)
        places = dropwhile(lambda place: place[0] != test.path or place[1] not in body, traced.reached())
        files = ((self.code.file(path), line) for path, line in places if self.code.layout.is_source(path))
        return {statement for file, line in files if file for statement in file.statements_on(line)}

    def _ranked(self, places: list[Place], words: list[str]) -> list[Mutant]:
        """Take each statement's best mutant, then each one's second best, so that no long line uses up the budget."""

        def rank(mutant: Mutant) -> int:
            expected = mutant.kind is Kind.TEXT and any(word in mutant.before for word in words)
            return Kind.RESULT if expected else mutant.kind

        each = (enumerate(sorted(self.of_statement(*place), key=rank)) for place in places)
        ranked = sorted((pair for pairs in each for pair in pairs), key=lambda pair: pair[0] * 2 + rank(pair[1]))
        return [mutant for _, mutant in ranked]

    def _loaded(self, test: Test, executed: list[Place]) -> list[Place]:
        """What ran at import, before the trace began, and is named by the test or by code that it executed."""
        wanted = set(test.names)
        found: dict[ast.stmt, Source] = {}
        for file, statement in executed:
            wanted |= _mentions(statement)
            found |= {node: file for node in file.around(statement) if isinstance(node, Definition)}
        ran = {*found, *(statement for _, statement in executed)}
        packages = [path for path in self._sources if self._stem(path) in test.names]
        paths = list(dict.fromkeys([*(file.path for file, _ in executed), *packages]))
        for depth in range(3):
            paths += self._defining(wanted, paths)
            for file in filter(None, map(self.code.file, paths)):
                for statement in file.statements:
                    holders = [node for node in file.around(statement) if isinstance(node, Definition)]
                    function = next((node for node in holders if isinstance(node, Function)), None)
                    if function:  # a helper that built a constant, or a decorator
                        needed = depth > 0 and function.name in wanted - test.names and function not in ran
                    else:
                        is_import = isinstance(statement, ast.Import | ast.ImportFrom)
                        names = bound_by(statement) or _mentions(statement)
                        needed = bool(names & (test.names if is_import else wanted))
                        needed |= any(h.name in test.names for h in holders) and not isinstance(statement, Definition)
                    if needed and statement not in ran:
                        found.setdefault(statement, file)
            at_import = (s for s, file in found.items() if not any(isinstance(n, Function) for n in file.around(s)))
            wanted = {name for statement in at_import for name in _mentions(statement)}
        return [(file, statement) for statement, file in found.items()]

    def _named_but_not_seen_running(self, test: Test, executed: list[Place]) -> list[Place]:
        """Decorated functions that the test calls and the trace did not see: they are compiled, or cached at import."""
        ran = {node for file, statement in executed for node in file.around(statement)}
        names = test.names.union(*(_mentions(statement) for _, statement in executed))
        places = []
        for file in filter(None, map(self.code.file, self._defining(names, []))):
            for node in file.module.body:
                if isinstance(node, Function) and node.decorator_list and node.name in names and node not in ran:
                    places += [(file, s) for s in ast.walk(node) if isinstance(s, ast.stmt) and s is not node]
        return sorted(
            (place for place in places if not is_inert(place[1])), key=lambda p: not self.code.is_changed(p[1])
        )

    def _defining(self, names: set[str], known: list[str]) -> list[str]:
        return [path for path in self._sources if path not in known and names & self._top_names[path]]

    @cached_property
    def _sources(self) -> list[str]:
        return [path for path in self.code.change.head.files if self.code.layout.is_source(path)]

    @cached_property
    def _top_names(self) -> dict[str, set[str]]:
        """Read from the text, since parsing every file of a large project would cost more than the proof."""
        head = self.code.change.head
        head.load(self._sources)
        definition = re.compile(r"^(?:class |def |async def )?(\w+) *[:=(\[]", re.MULTILINE)
        return {path: set(definition.findall(head.text(path))) for path in self._sources}

    def _named_programs(self, test: Test, executed: list[Place]) -> list[Place]:
        words = {word for text in test.literals if isinstance(text, str) for word in re.findall(r"\w+", text)}
        changed = self.code.statements
        paths = [*changed, *(path for path in self._sources if self._stem(path) in words and path not in changed)]
        ran = {statement for _, statement in executed}
        files = filter(None, map(self.code.file, paths))
        return [(file, s) for file in files for s in changed.get(file.path, file.statements) if s not in ran]

    @staticmethod
    def _stem(path: str) -> str:
        return posixpath.basename(re.sub(r"(/__init__|/__main__)?\.py$", "", path))


def _mentions(statement: ast.stmt) -> set[str]:
    return names_in(*(part for part in own_parts(statement) if isinstance(part, ast.Name | ast.Attribute)))
