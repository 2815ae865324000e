"""Gets probes from the model and runs them. It may look round first, and may try once more after seeing the results."""

from __future__ import annotations

import ast
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from gatekeeper.probes import placement, runner
from gatekeeper.probes.results import Outcome, Probe
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.report.parts import name_lines
from gatekeeper.rungs.judge.probing import lookups, prompts, written
from gatekeeper.rungs.judge.probing.lookups import Lookups
from gatekeeper.rungs.judge.probing.prompts import Proposal
from gatekeeper.rungs.judge.probing.questions import ProposalQuestion
from gatekeeper.rungs.judge.probing.written import TriedProbe
from gatekeeper.rungs.judge.review import Review
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.testing.executor import Executor
from gatekeeper.testing.results import file_of

_TELLING_FIRST = (Outcome.REGRESSED, Outcome.BROKEN, Outcome.FLAKY, Outcome.FIXED, Outcome.SAME)
_MOST_LINES_NAMED = 30  # of one file


@dataclass(eq=False)
class Attempts:
    review: Review
    code: ParsedChange
    executor: Executor
    files: set[str] = field(default_factory=set)  # the paths that probes have taken

    def probes_for(self, question: ProposalQuestion) -> list[TriedProbe]:
        """Ask for probes and run them. Ask once more if some show nothing, or if they miss lines that no test runs."""
        request, proposals = self._after_looking_round(question)
        tried = self.run(self._written(proposals[: question.most], question))
        broken = [each for each in tried if each.needs_repair]
        unreached = _not_reached_by(tried, question.unrun) if tried else []
        if not (broken or unreached):
            return tried
        most = min(question.most, len(broken) + (max(1, question.most // 2) if unreached else 0))
        working = [each for each in tried if not each.needs_repair]
        request = prompts.second_question(
            request, list(map(_for_repair, broken)), list(map(_what_it_reached, working)), unreached, most
        )
        proposals = _usable(self.review.client.ask(prompts.PROPOSE, request).probes)
        new = [each for each in proposals if all(each.code.strip() != old.written["code"].strip() for old in working)]
        again = self.run(self._written(new[:most], question), is_repaired=True)
        return [*working, *again, *broken[len(again) :]]

    def run(self, probes: Sequence[WrittenProbe], is_repaired: bool = False) -> list[TriedProbe]:
        """Run the probes on the base and the head. A file with several tests gets the result that tells most."""
        by_file = {probe["file"]: probe for probe in probes}

        def tried(result: Probe) -> TriedProbe:
            path, line = result.head.place
            file = self.code.file(path)
            is_refused = any(isinstance(each, ast.Raise) for each in file.statements_on(line)) if file else False
            return TriedProbe(by_file[file_of(result.test)], result, is_repaired, is_refused)

        files = {file: probe["code"].encode(errors="replace") for file, probe in by_file.items()}
        results = runner.run(self.executor, files, lambda each: tried(each).is_suspect, lines=self.code.lines_to_record)
        most_telling: dict[str, TriedProbe] = {}
        for result in sorted(results, key=lambda result: _TELLING_FIRST.index(result.outcome)):
            most_telling.setdefault(file_of(result.test), tried(result))
        return [most_telling[probe["file"]] for probe in probes]

    def _after_looking_round(self, question: ProposalQuestion) -> tuple[str, list[Proposal]]:
        """Answer the model's requests for files and searches. Return the last request, and the probes that it got."""
        files = self.review.files
        finder = Lookups(self.code.change, files.excluded.match_file)
        request, room = question.text, files.settings.request_characters
        for rounds_left in range(prompts.ROUNDS_OF_LOOKING, -1, -1):
            answer = self.review.client.ask(prompts.PROPOSE, prompts.with_rounds_left(request, rounds_left))
            if answer.probes or not (rounds_left and (answer.read or answer.search)):
                break
            searches = map(finder.search, answer.search[: lookups.MOST_IN_A_ROUND])
            for section in (*searches, *map(finder.file, answer.read[: lookups.MOST_IN_A_ROUND])):
                if len(section) > room:
                    section = section.partition("\n")[0] + "\n\nThere is no room left for it."
                request, room = f"{request}\n\n{section}", room - len(section)
        return request, _usable(answer.probes)

    def _written(self, proposals: Sequence[Proposal], question: ProposalQuestion) -> list[WrittenProbe]:
        """Give each probe a file and a place in the diff. A quote that is in none of the documents is dropped."""
        probes = []
        for proposal in proposals:
            code = proposal.code.strip() + "\n"
            beside = question.beside
            folder = posixpath.dirname(beside) if beside else placement.folder_for(self.code.layout, "", code)
            file = written.file_for(code, folder, self.code.change.base, self.code.change.head, self.files)
            self.files.add(file)
            path, line = question.part.place(proposal.path, proposal.line) or ("", None)
            source = written.source_of(proposal.quote, question.documents)
            quote = "" if source is None else written.sentence(proposal.quote)
            why = written.sentence(proposal.why)
            probe = WrittenProbe(file=file, code=code, path=path, line=line, quote=quote, source=source or "", why=why)
            probes.append(probe | {"is_of_new_behaviour": bool(why or quote)})
        return probes


def _usable(proposals: Sequence[Proposal]) -> list[Proposal]:
    return [each for each in proposals if 0 < len(each.code.strip()) <= written.LONGEST_CODE]


def _not_reached_by(tried: Sequence[TriedProbe], lines: Mapping[str, Sequence[int]]) -> list[str]:
    reached = {place for each in tried for place in each.result.head.reached}
    return _named((path, line) for path in lines for line in lines[path] if (path, line) not in reached)


def _named(places: Iterable[tuple[str, int]]) -> list[str]:
    """Return one text for each file, as in "shop.py, lines 3, 4"."""
    by_path: dict[str, list[int]] = {}
    for path, line in sorted(places):
        by_path.setdefault(path, []).append(line)
    return [f"{path}, {name_lines(lines, _MOST_LINES_NAMED)}" for path, lines in by_path.items()]


def _what_it_reached(tried: TriedProbe) -> str:
    name, head = tried.result.test.rpartition("::")[2], tried.result.head
    return f"{name} {head.status} on the head, and ran {'; '.join(_named(head.reached)) or 'no changed line'}"


def _for_repair(tried: TriedProbe) -> str:
    probe = tried.written
    return f"# path: {probe['path']}, line: {probe['line']}, quote: {probe['quote']!r}\n{tried.with_reason}"
