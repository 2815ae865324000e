"""Makes the judge's parts from a `Context`, for the rung and for the commands that try the judge."""

from __future__ import annotations

import posixpath
from dataclasses import replace

from gatekeeper.rungs.context import Context
from gatekeeper.rungs.judge.client import Client
from gatekeeper.rungs.judge.probing.kept import KeptProbes
from gatekeeper.rungs.judge.probing.search import Search
from gatekeeper.rungs.judge.review import Review
from gatekeeper.rungs.judge.shown_files import ShownFiles


def review_of(context: Context) -> Review:
    settings, change, options = context.config.judge, context.change, context.options
    # The criteria are the base's. But settings given with --config are the caller's own, and may name a new file.
    has_own_criteria = options.config is not None and posixpath.normpath(settings.criteria or "") not in change.base
    client = Client(settings, change.head if has_own_criteria else change.base, context.cache, options.judge_key)
    found_below = (found for rung in context.below for found in rung.findings)
    suspicious = [found for found in found_below if found.rule == "integrity/suspicious-source"]
    return Review.of(client, ShownFiles(change, settings, context.layout), options.task or "", suspicious)


def search_of(context: Context, review: Review) -> Search:
    kept = KeptProbes(context.code, review.task, context.cache, context.options.kept_probes)
    changes = context.report.changes if context.report else ()
    parts = [replace(part, path=context.change.from_root(part.path)) for part in changes]
    return Search(review, context.code, context.executor, kept, parts)
