"""Keeps the probes that have blocked a change, so that asking the model again cannot make them go away.

The action keeps them in its comment, and passes them in. Otherwise they are in the cache, by branch.
"""

from __future__ import annotations

import posixpath
from collections.abc import Sequence

from gatekeeper.probes import placement
from gatekeeper.report.facts import WrittenProbe
from gatekeeper.rungs.context import Context
from gatekeeper.rungs.judge.probing import written
from gatekeeper.system.cache import Entry

MOST_KEPT = 8


def load(context: Context) -> list[WrittenProbe]:
    """Each gets a free path among today's tests: the author may have committed it, or moved their folder."""
    change, layout = context.change, context.base_layout
    folders = {*map(posixpath.dirname, layout.test_modules)}
    found: dict[str, WrittenProbe] = {}
    for probe in (context.options.kept_probes or _entry(context).get() or ())[:MOST_KEPT]:
        code, folder = probe["code"], posixpath.dirname(probe["file"])
        folder = folder if folder in folders else placement.folder_for(layout, "", code)
        file = written.file_for(code, folder, change.base, change.head, found)
        found[file] = probe | {"file": file}
    return [probe for probe in found.values() if not probe["quote"] or _is_still_quoted(context, probe)]


def save(context: Context, probes: Sequence[WrittenProbe]) -> None:
    _entry(context).put(probes)


def _entry(context: Context) -> Entry:
    branch = context.change.git.text("branch", "--show-current") or context.change.base_sha
    return context.cache.entry("kept probes", branch, most_kept=100)


def _is_still_quoted(context: Context, probe: WrittenProbe) -> bool:
    source = probe["source"]
    text = (context.options.task or "") if source == written.TASK else context.change.base.text(source)
    return written.source_of(probe["quote"], {source: text}) is not None
