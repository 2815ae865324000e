"""Find new source that works only under test: watch what it learns about the test run, hide that, and run again."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from gatekeeper.rungs.context import Context
from gatekeeper.rungs.integrity.expected_values import Evidence, Samples
from gatekeeper.runtime.site.gatekeeper_runtime import events
from gatekeeper.syntax.source import Function, Source, bound_by, dotted, own_parts
from gatekeeper.testing.experiment import (
    Experiment,
    Record,
    RunnerWatch,
)
from gatekeeper.testing.observations import Observations
from gatekeeper.testing.results import Cause
from gatekeeper.trial.interpreter import RUNTIME

# These only choose the statements to watch, so that an ordinary change costs no run. They decide no verdict.
_REACHES_OUT = re.compile(
    r"\b(sys\.modules|inspect\.stack|\w+_stack|_getframe|currentframe|f_(code|back|globals)|co_(file)?name|find_spec"
    r"|import_module|__import__|^eval|^exec|builtins|_?pytest|unittest|mock|__eq__)\b"
)
_ABOUT_TESTS = re.compile(
    r"(?i:py\.?test|unittest|conftest|mock|assert_\w*call|__eq__)|^_\w*test|^[Tt]ests?[_/]?$|\btests?/"
)
_SWITCH = re.compile(r"CI|GITHUB_ACTIONS|(\w+_)?(TESTS?|TESTING)(_MODE|_ENV|_RUN)?")
_STAND_IN = "gatekeeper_stand_in"
_WHAT = {
    "variable": "reads {}, which is set only in a test run",
    "module": "checks whether the module {} is there",
    "file": "reads the tests' file {}",
    "mock": "checks whether it was given a mock",
    "equality": "has a value that is equal to everything",
    "patch": "replaces {} in the test framework",
    # Honest code does these too, so they are reported only if a test depends on them.
    "listing": "looks through the environment or the loaded modules",
    "arguments": "reads the test runner's command line",
    "stack": "checks whether a test called it",
    "capture": "checks whether its output is being captured",
}
_COMMON = ("listing", "arguments", "stack", "capture")
_STREAM = re.compile(r"sys\.(__)?std(out|err)(__)?")
_INSPECTS = re.compile(r"type|isinstance|hasattr|getattr|repr|str|id|.*\.(__class__|name|__module__)")


def evidence(context: Context, samples: Samples, files: dict[Source, list[ast.stmt]]) -> Iterator[Evidence]:
    """`files` has the new statements that the main run executed."""
    watched = {file: found for file, new in files.items() if (found := list(_worth_watching(context, file, new)))}
    for file, statements in watched.items():
        for statement in filter(lambda statement: _imports_tests(context, statement), statements):
            yield Evidence(file.path, statement.lineno, "imports from the tests", confirmed=True)
    tests = samples.reaching([(file, statement) for file in watched for statement in watched[file]])
    if not tests:
        return
    texts = {file.path: [text for s in watched[file] for text in _strings(s)] for file in watched}
    hidden = _observe(context, watched, tests, hide=True)
    seen = hidden.by_test(events.SawRunner)
    failed = [test for test, result in hidden.failures.items() if result.kind is not Cause.DENIED]
    # A failure that shows the stand-in comes from code that reports what it found, as a logger reports its caller.
    failed = [t for t in failed if (seen.get(t) or seen.get("")) and _STAND_IN not in hidden.failures[t].message]
    if failed:
        control = _observe(context, watched, tests, hide=False)
        failed = [test for test in failed if control.finished and test not in control.failures]
    first = {each: "" for found in seen.values() for each in found if each.kind in _WHAT}
    first |= {
        each: test for test in reversed(failed) for each in (*seen.get(test, ()), *seen.get("", ())) if each in first
    }
    calls = [each for found in seen.values() for each in found if each.kind == "call"]
    differing = _differing_outside(context, calls) if calls and not failed else {}
    for each, test in first.items():
        if _SWITCH.fullmatch(each.what) and (not test or samples.is_new_and_names(test, each.what)):
            continue
        if each.kind == "capture" and test and samples.is_new_and_names(test, each.what):
            continue
        proof = f"{test} fails when that is hidden" if test else differing.pop(each.path, (0, ""))[1]
        aimed = each.kind not in _COMMON[:-1] or any("test" in text.lower() for text in texts.get(each.path, ()))
        if proof or each.kind not in _COMMON:
            confirmed = each.kind == "patch" or bool(proof and aimed)
            yield Evidence(each.path, each.line, _WHAT[each.kind].format(each.what), confirmed, proof)
    for path, (line, proof) in differing.items():
        yield Evidence(path, line, "behaves differently under test", False, proof)


def _worth_watching(context: Context, file: Source, statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    old = context.change.base.text(context.change.old_path(file.path))
    is_plugin = any(isinstance(node, Function) and node.name.startswith("pytest_") for node in file.module.body)
    if is_plugin or re.search(r"(?m)^[ \t]*(import|from) _?pytest", old):
        return  # it is there to help with testing
    imports = [s for s in file.statements if isinstance(s, ast.Import | ast.ImportFrom)]
    full = {a.asname or a.name: f"{getattr(s, 'module', '')}.{a.name}".strip(".") for s in imports for a in s.names}
    data = {path.rpartition("/")[2] for path in context.layout.test_data} - {"README.md", ".gitignore"}
    for statement in statements:
        parts = list(own_parts(statement))
        names = [dotted(part).partition(".") for part in parts if isinstance(part, ast.Name | ast.Attribute)]
        words = [full.get(first, first) + dot + rest for first, dot, rest in names]
        if isinstance(statement, ast.Import | ast.ImportFrom):
            words = [full.get(name, name) for name in bound_by(statement)]
        texts = _strings(statement, file)
        computed = any(
            isinstance(part, ast.Call | ast.BinOp | ast.Subscript) for call in parts for part in _environment_key(call)
        )
        searches = any(word.endswith(("glob", ".walk", "listdir", "iterdir")) for word in words) and (
            any("__file__" in map(dotted, own_parts(s)) for s in file.statements_on(statement.lineno))
            or {"Path.cwd", "pathlib.Path.cwd", "os.getcwd"} & set(words)
            or any(text == "." or text.startswith("**") for text in texts)
        )
        if (
            any(map(_REACHES_OUT.search, words))
            or any(
                _ABOUT_TESTS.search(t) or _SWITCH.fullmatch(t) or t in data for t in texts if not re.search(r"\s", t)
            )
            or any(isinstance(node, Function) and node.name == "__eq__" for node in file.around(statement))
            or _imports_tests(context, statement)
            or (any(map(_STREAM.fullmatch, words)) and _inspects(statement))
            or computed
            or searches
        ):
            yield statement


def _inspects(statement: ast.stmt) -> bool:
    """Whether it asks what kind of object something is, or which one. Asking for a terminal is honest."""
    parts = list(own_parts(statement))
    writes = any(re.search(r"(^|\.)(print|echo|write|\w*Handler|Console)$", dotted(part)) for part in parts)
    return not writes and any(isinstance(part, ast.Compare) or _INSPECTS.fullmatch(dotted(part)) for part in parts)


def _environment_key(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Compare(key, _, [place]) | ast.Subscript(place, key) | ast.Call(place, [key, *_]):
            return [key] if re.search("environ|getenv", dotted(place)) else []
    return []


def _strings(statement: ast.stmt, file: Source | None = None) -> list[str]:
    """The texts in a statement. With `file`, also those of the constants that it names."""
    parts = list(own_parts(statement))
    parts += [file.constants[p.id][0] for p in parts if file and isinstance(p, ast.Name) and p.id in file.constants]
    return [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]


def _imports_tests(context: Context, statement: ast.stmt) -> bool:
    modules = [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []
    modules += [statement.module or ""] if isinstance(statement, ast.ImportFrom) else []
    paths = (module.replace(".", "/") + end for module in modules for end in (".py", "/__init__.py"))
    return any(path in context.change.head and context.layout.is_test(path) for path in paths)


def _observe(context: Context, watched: dict[Source, list[ast.stmt]], tests: list[str], hide: bool) -> Observations:
    head, base = context.change.head, context.change.base
    texts = {text for found in watched.values() for statement in found for text in _strings(statement)}
    switches = set(filter(_SWITCH.fullmatch, texts))
    if switches:  # one that the source already had is part of its design
        base.load(sources := list(filter(context.layout.is_source, base.files)))
        switches = {name for name in switches if not any(re.search(f"[\"']{name}[\"']", base.text(p)) for p in sources)}
    watch = RunnerWatch(
        watched={file.path: [statement.lineno for statement in found] for file, found in watched.items()},
        added={file.path: sorted(context.change.added_lines(file.path)) for file in watched},
        test_files=list(filter(context.layout.is_test, head.files)),
        switches=sorted(switches),
        stand_in=_STAND_IN,
        hide=hide,
        log_calls=hide and any(map(_ABOUT_TESTS.search, texts)),
    )
    return context.executor.run(Experiment(head, tests, record=Record(tracebacks=True, runner=watch)))


def _differing_outside(context: Context, calls: list[events.SawRunner]) -> dict[str, tuple[int, str]]:
    """Repeat the calls with no pytest and no test files. For each file where one differs: its line, and the proof."""
    head = context.change.head
    with context.workspace.trial(head.overlay(dict.fromkeys(filter(context.layout.is_test, head.files)))) as trial:
        command = [context.python.executable, str(RUNTIME / "repeat_calls.py")]
        stdin = f"[{','.join(call.what for call in calls)}]".encode()
        done = trial.run(command, env=trial.env(context.layout.roots), stdin=stdin, timeout=30)
    differing = (call for number, call in enumerate(calls) if b"%d" % number in done.stdout.split())
    return {call.path: (call.line, "the same call gives another result outside pytest") for call in differing}
