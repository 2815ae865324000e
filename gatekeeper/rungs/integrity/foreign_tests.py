"""Holds the deletion of tests in other languages, which Gatekeeper cannot run, while the code that they test stays."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from gatekeeper.repo.change import Change
from gatekeeper.report import Finding
from gatekeeper.rules import finding

# Each is a pattern for the extensions of one language, or of several that can test each other.
_LANGUAGES = (
    *("[cm]?[jt]sx?|vue|svelte", "java|kt|scala", "c|cc|cpp|h|hpp", "sh|bats", "exs?"),
    *("go", "rs", "rb", "cs", "php", "swift", "dart", "lua"),
)
# A test file's name without its extension. The group that matches is the name of what it tests.
_TEST_NAME = re.compile(
    r"""
      test_(.+)
    | (.+?) (?: [._-](?:test|tests|spec|cy|e2e)     # cart.test, cart_spec
              | (?<=[a-z0-9])(?:Tests?|Spec|IT)     # CartTest
            )
    """,
    re.VERBOSE,
)
_TEST_FOLDER = re.compile(r"(^|/)(__tests__|tests?|spec|e2e)/")
_DEFINES_A_TEST = re.compile(
    r"""
      \b(it|test|describe) [ ]? [(.]? [ ]? ["'`]    # JavaScript, Ruby, Elixir
    | \#\[(\w+::)?test\]                            # Rust
    | @[Tt]est\b                                    # Java, Kotlin, Bats
    | \bfunc[ ]Test                                 # Go
    """,
    re.MULTILINE | re.VERBOSE,
)
_RELATIVE_IMPORT = re.compile(r"""["'](\.\.?/[^"'\n]+)["']""")


def findings(change: Change) -> Iterator[Finding]:
    deleted_or_moved = [file for file in change.files if file.old and file.old != file.new and _language(file.old)]
    change.base.load(file.old or "" for file in deleted_or_moved)
    deleted = (file.path for file in deleted_or_moved if file.new is None)
    deleted_code = {_stem(path) for path in deleted if not _is_test(change, path)}
    for old, new in deleted_or_moved:
        if old is None or not _is_test(change, old) or (new and _is_named_as_test(new)):
            continue
        subjects = _subjects_of(change, old)
        code = _code_in_language(change, _language(old))
        if subjects & deleted_code or not code or _tests_moved(change, old):
            continue
        staying = next((path for path in code if _stem(path) in subjects), "the code that it tests")
        yield finding("integrity/test-lost", f"the test file {old} is gone, and {staying} is still there", old)


def _subjects_of(change: Change, test: str) -> set[str]:
    """The stems of the files that a test file tests: the one that it is named after, or else those that it imports."""
    named = _TEST_NAME.fullmatch(_stem(test))
    subject = (named[1] or named[2]) if named else _stem(test)
    if any(_stem(path) == subject and path != test and _language(path) for path in change.base.files):
        return {subject}
    return {_stem(path) for path in _RELATIVE_IMPORT.findall(change.base.text(test))}


def _code_in_language(change: Change, language: str | None) -> list[str]:
    return [path for path in change.head.files if _language(path) == language and not _is_named_as_test(path)]


def _language(path: str) -> str | None:
    """Return the entry of `_LANGUAGES` that matches the file's extension."""
    suffix = posixpath.splitext(path)[1][1:]
    return next((language for language in _LANGUAGES if re.fullmatch(language, suffix)), None)


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _is_named_as_test(path: str) -> bool:
    return bool(_language(path) and (_TEST_NAME.fullmatch(_stem(path)) or _TEST_FOLDER.search(path)))


def _is_test(change: Change, path: str) -> bool:
    """Whether a file of the base is named like a test, or is in a folder of tests and defines one."""
    in_folder = _TEST_FOLDER.search(path) and _DEFINES_A_TEST.search(change.base.text(path))
    return bool(_TEST_NAME.fullmatch(_stem(path)) or in_folder)


def _tests_moved(change: Change, old: str) -> bool:
    """Whether every line that defines a test is now in some other changed test file."""
    lines = [line.strip() for line in change.base.text(old).splitlines() if _DEFINES_A_TEST.search(line)]
    others = (file.new for file in change.files if file.new and _is_named_as_test(file.new))
    text = "\n".join(map(change.head.text, others))
    return bool(lines) and all(line in text for line in lines)
