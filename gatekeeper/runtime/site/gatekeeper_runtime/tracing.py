"""Record which lines of the project a test executes, in its own process and in any that it starts.

Two ways, one log. `probe` compiles a marker into a few chosen lines: it costs nothing elsewhere and leaves
coverage tools alone, so the main run uses it. `trace` sees every line and every file read, for experiments.
"""

from __future__ import annotations

import builtins
import json
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False  # every process of a trial imports this module, and typing is slow to import
if TYPE_CHECKING:
    import ast
    from collections.abc import Callable
    from types import CodeType, FrameType
    from typing import Any

MARKER = "__gatekeeper_line__"
ASSERTION, SPAWN, BENCHMARK = "<assertion>", "<process>", "<benchmark>"  # logged in place of a path
ISOLATED = "<isolated>"  # likewise: a child Python that was told to ignore its environment, and so the copy
LISTENING = "<listening>"  # likewise: a port was denied to an import, as when urllib3 looks for IPv6
AT_IMPORT = ""  # logged in place of a test
READ, READ_BY_TEST, LOADED = 0, -1, -2  # logged in place of a line
DENIED, CHANGED = -3, -4  # likewise: the sandbox refused a write there; a file of the copy was overwritten or removed
UNMARKED = -5  # likewise: another import hook, such as typeguard's, loaded a file that should have had markers

REFUSAL = "Permission denied|Operation not permitted|cross-device link|readonly database|unable to open database file"

_log = ""
_root = ""
_seen: set[tuple[str, int]] = set()
test = os.environ.get("GATEKEEPER_TEST", "")


def resume(plan: str, traced: bool = True) -> None:
    """Start recording, as the plan file says."""
    global _log, _root
    with open(plan, encoding="utf-8") as file:
        wanted = json.load(file)
    _log, _root = wanted["log"], wanted["root"] + os.sep
    _log = os.environ.get("GATEKEEPER_LOG", _log)
    if traced and os.environ.get("GATEKEEPER_TRACE"):
        trace()
    if wanted["probes"]:
        probe({_root + path: set(lines) for path, lines in wanted["probes"].items()}, f"{plan}.marked")
    if wanted["reads"]:
        watch_reads(set(wanted["test_code"]))


def switch(log: str, traced: bool) -> None:
    """Begin one job of a warm process, with a log of its own."""
    global _log
    _log = os.environ["GATEKEEPER_LOG"] = log
    if traced:
        os.environ["GATEKEEPER_TRACE"] = "1"
        trace()


def enter(name: str) -> None:
    """Credit what runs from now on to this test, in child processes too."""
    global test
    test = os.environ["GATEKEEPER_TEST"] = name
    _seen.clear()


def append(log: str, record: object, _open: Any = os.open, _write: Any = os.write, _dumps: Any = json.dumps) -> None:
    """Append one whole line to the log, even when processes share it or a test has patched os or json."""
    descriptor = _open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    _write(descriptor, _dumps(record).encode() + b"\n")
    _close(descriptor)


_close = os.close


def is_log(path: object) -> bool:
    return path == _log


def note(path: str, line: int) -> None:
    if _log and (path, line) not in _seen:
        _seen.add((path, line))
        try:  # noqa: SIM105 - contextlib is slow to import
            append(_log, ["line", test, path, line])
        except OSError:
            pass  # the test took our files away; that must not fail it


def trace() -> None:
    import threading

    def on_line(frame: FrameType, event: str, _: object) -> Any:
        if event == "line" and frame.f_lineno:
            note(frame.f_code.co_filename[len(_root) :], frame.f_lineno)
        return on_line

    def on_call(frame: FrameType, _event: str, _: object) -> Any:
        code = frame.f_code
        if code.co_name.startswith("assert") and frame.f_back and frame.f_back.f_code.co_filename.startswith(_root):
            note(ASSERTION, 0)
        return on_line if code.co_filename.startswith(_root) else None

    threading.settrace(on_call)
    sys.settrace(on_call)


def watch_reads(test_code: set[str]) -> None:
    def on_event(event: str, args: tuple[Any, ...]) -> None:
        if event in ("open", "sqlite3.connect"):
            on_file(args[0])
        elif event == "subprocess.Popen":
            note(SPAWN, 0)
            words = [str(word) for word in args[1][:3]] if isinstance(args[1], (list, tuple)) else [""]
            if "python" in os.path.basename(words[0]) and {"-I", "-E", "-S"} & set(words):
                note(ISOLATED, 0)
            for word in args[1] if isinstance(args[1], (list, tuple)) else ():
                on_file(word)

    def on_file(name: Any) -> None:
        try:
            path = os.path.abspath(name)
        except (OSError, TypeError, ValueError):
            return
        if isinstance(path, str) and path.startswith(_root) and not path.endswith((".py", ".pyc")):
            frame: FrameType | None = sys._getframe(1)
            while frame and not frame.f_code.co_filename.startswith(_root):
                frame = frame.f_back
            by_test = frame is not None and frame.f_code.co_filename[len(_root) :] in test_code
            note(path[len(_root) :], READ_BY_TEST if by_test else READ)

    sys.addaudithook(on_event)


def probe(lines: dict[str, set[int]], folder: str) -> None:
    """The marked code is kept in `folder`, since a suite may start hundreds of processes that import it."""
    get_code = SourceFileLoader.get_code
    numbers = {path: number for number, path in enumerate(lines)}

    def get_probed_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        path = os.path.normpath(loader.path)
        if path not in lines or type(loader) is not SourceFileLoader:
            return get_code(loader, name)
        note(path[len(_root) :], LOADED)
        kept = f"{folder}/{numbers[path]}.{sys.implementation.cache_tag}"
        return compiled(path, loader.get_data(path), kept, lambda tree: mark(tree, path[len(_root) :], lines[path]))

    setattr(builtins, MARKER, note)
    SourceFileLoader.get_code = get_probed_code  # type: ignore[method-assign,assignment]


def compiled(path: str, source: bytes, kept: str, alter: Callable[[ast.AST], None]) -> CodeType:
    """Compile `source` as `alter` leaves it, unless the file `kept` has the result."""
    try:
        with open(kept, "rb") as file:
            made_from, earlier = marshal.load(file)
        if made_from == (path, source):
            return earlier  # type: ignore[no-any-return]
    except (OSError, ValueError, EOFError, TypeError):
        pass
    import ast

    tree = ast.parse(source, path)
    alter(tree)
    code = compile(tree, path, "exec", dont_inherit=True)
    try:
        os.makedirs(os.path.dirname(kept), exist_ok=True)
        with open(f"{kept}.{os.getpid()}", "wb") as draft:
            marshal.dump(((path, source), code), draft)
        os.replace(draft.name, kept)
    except OSError:
        pass
    return code


def mark(tree: ast.AST, path: str, lines: set[int]) -> None:
    """Insert a call before each statement that starts on one of `lines`."""
    import ast

    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            for at in reversed(range(len(block))) if isinstance(block, list) else ():
                statement = block[at]  # type: ignore[index]
                docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
                if statement.lineno in lines and not docstring and getattr(statement, "module", "") != "__future__":
                    marker = ast.parse(f"{MARKER}({path!r}, {statement.lineno})").body[0]
                    for part in ast.walk(marker):
                        ast.copy_location(part, statement)
                    block.insert(at, marker)  # type: ignore[union-attr]
