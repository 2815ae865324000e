"""Verifiers, changes and answers that are built in memory, for tests of decisions that start no process."""

import textwrap

from gatekeeper.repo.change import Change, FileChange
from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree
from gatekeeper.rungs.verifiers.answer import Answer, Decision, TestOutcomes
from gatekeeper.rungs.verifiers.discovery import discover
from gatekeeper.rungs.verifiers.versions import Versions

YES = Answer.of(Decision.ACCEPTED, "")
NO = Answer.of(Decision.REJECTED, "8 items")
CRASH = Answer.of(Decision.CRASHED, "IndexError")
BLOCKED = Answer.of(Decision.BLOCKED, "Permission denied")
NEEDS_SERVICE = Answer(Decision.BLOCKED, "refused", "refused", refused=frozenset({"db:5432"}))


def of_tests(passed=(), failed=()):
    """The answer of a verifier whose pytest run had these outcomes."""
    tests = TestOutcomes(frozenset(passed), frozenset(failed), frozenset(failed), from_pytest=True)
    return Answer(Decision.REJECTED if failed else Decision.ACCEPTED, "tests ran", "tests ran", tests=tests)


def edited(files, edits):
    """`edits` are as for `Repo.write`."""
    result = dict(files)
    for path, content in edits.items():
        result[path] = content(textwrap.dedent(result[path])) if callable(content) else content
    return {path: content for path, content in result.items() if content is not None}


def layout_of(files):
    contents = {
        path: content if isinstance(content, bytes) else textwrap.dedent(content).lstrip("\n").encode()
        for path, content in files.items()
    }
    return Layout(Tree(None, {}).overlay(contents), "verifiers")


def verifier_in(files):
    [verifier] = discover(layout_of(files), ()).values()
    return verifier


def versions_of(base, edits, renames=None, on_branch=False):
    """The one verifier of `base`, before and after `edits`. `renames` stands for what git would find."""
    old, new, renames = verifier_in(base), verifier_in(edited(base, edits)), renames or {}
    old.tree.contents.update(new.tree.contents)
    new.tree.contents.update(old.tree.contents)
    files = [FileChange(was, now) for was, now in renames.items()]
    for path in sorted(edits.keys() - {*renames, *renames.values()}):
        files.append(FileChange(path if path in old.tree else None, path if path in new.tree else None))
    change = Change(None, "", "1234567890", "head", "tree", in_working_tree=False)
    vars(change).update(base=old.tree, head=new.tree, files_in_repository=tuple(files))
    return Versions(change, old, new, on_branch)


def rule_of(found):
    return found and found.rule.partition("/")[2]
