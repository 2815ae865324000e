"""Keeps the probes that have blocked a change, so that asking the model again cannot make them go away.

The action keeps them in its comment, and passes them in. Otherwise they are in the cache, by branch.
"""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from gatekeeper.probes import placement
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.rungs.judge.probing import written
from gatekeeper.syntax.changes import ParsedChange
from gatekeeper.system.cache import Cache, Entry

MOST_KEPT = 8  # a judgement: each is run at every later check, and takes room in the action's comment
_MOST_BRANCHES = 100  # in the cache


@dataclass(frozen=True)
class KeptProbes:
    code: ParsedChange
    task: str
    cache: Cache
    passed_in: Sequence[WrittenProbe] = ()

    def load(self) -> list[WrittenProbe]:
        """Return the kept probes, without those whose quoted sentence is gone.

        Each gets a free path among today's tests, since the author may have committed it or moved their folder.
        """
        change, layout = self.code.change, self.code.base_layout
        test_folders = set(map(posixpath.dirname, layout.test_modules))
        by_file: dict[str, WrittenProbe] = {}
        for probe in (self.passed_in or self._entry().get() or ())[:MOST_KEPT]:
            folder = posixpath.dirname(probe["file"])
            if folder not in test_folders:
                folder = placement.folder_for(layout, "", probe["code"])
            file = written.file_for(probe["code"], folder, change.base, change.head, by_file)
            by_file[file] = probe | {"file": file}
        return [probe for probe in by_file.values() if not probe["quote"] or self._quote_is_still_there(probe)]

    def save(self, probes: Sequence[WrittenProbe]) -> None:
        self._entry().put(probes)

    def _entry(self) -> Entry:
        change = self.code.change
        branch = change.git.text("branch", "--show-current") or change.base_sha
        return self.cache.entry("kept probes", branch, most_kept=_MOST_BRANCHES)

    def _quote_is_still_there(self, probe: WrittenProbe) -> bool:
        source = probe["source"]
        change = self.code.change
        text = self.task if source == written.TASK else f"{change.base.text(source)}\n{change.head.text(source)}"
        return written.source_of(probe["quote"], {source: text}) is not None
