"""The recorder: it logs what the project's code does, in every Python process of a trial.

The plan, a JSON file that Gatekeeper writes for each run, says where the log is and what to record.
"""

from __future__ import annotations

import builtins
import json
import os
import sys
from _weakref import ref

from . import instrument, lookups
from .events import (
    AT_IMPORT,
    Asserted,
    CreatedOutside,
    Instantiated,
    Line,
    LookedFor,
    Marked,
    Read,
    ReadOutside,
    ReadSource,
    StartedProcess,
    UsedUnknown,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from collections.abc import Callable, Iterator
    from types import FrameType, TracebackType
    from typing import Any

with open(os.environ["GATEKEEPER_PLAN"], encoding="utf-8") as _file:
    PLAN: dict[str, Any] = json.load(_file)
ROOT: str = PLAN["root"] + os.sep
TEST_CODE = frozenset(PLAN["test_code"])

log: str = os.environ.get("GATEKEEPER_LOG", PLAN["log"])
test = os.environ.get("GATEKEEPER_TEST", AT_IMPORT)
# Called with the path of each file of the project that is opened, and with the command of each process that starts.
file_listeners: list[Callable[[str], None]] = []
process_listeners: list[Callable[[list[str]], None]] = []
# Called, while every line is traced, with each frame of the project that an exception passes through.
exception_listeners: list[Callable[[FrameType, BaseException, TracebackType | None], None]] = []

_LINE_MARKER = "__gatekeeper_line__"
_OPENS = ("open", "sqlite3.connect")
_READS = frozenset({*_OPENS, "os.listdir", "os.scandir", "ctypes.dlopen", "import"})
_STARTS = frozenset({"subprocess.Popen", "os.posix_spawn", "os.exec", "os.system", "os.fork", "os.forkpty"})
_NOT_OUTSIDE = (os.environ["GATEKEEPER_COPY"] + os.sep, PLAN["scratch"] + os.sep, "/dev/", "/proc/", "/sys/")
_ISOLATING_FLAGS = frozenset({"-I", "-E", "-S"})  # with one of these, Python does not run our sitecustomize
_logged: set[tuple[object, ...]] = set()  # for the current test
_read_outside: set[str] = set()
_looked_for: set[str] = set()
_own_servers: list[Any] = []  # weak references to the sockets that this process has bound


class _Real:
    """Kept here, since a test may replace any of them. pyfakefs replaces a module's own variables too."""

    open = os.open
    write = os.write
    close = os.close
    access = os.access
    dumps = json.dumps
    abspath = os.path.abspath
    fsdecode = os.fsdecode


def start() -> None:
    if os.environ.get("GATEKEEPER_TRACE") or PLAN["every_line"]:
        _trace_every_line()
    if PLAN["lines"]:
        setattr(builtins, _LINE_MARKER, _on_line)
        instrument.add(_LineMarkers(), ROOT, PLAN["log"] + ".bytecode")
    if PLAN["reads"] or PLAN["reads_outside"] or PLAN["usage"] or PLAN["runner"]:
        sys.addaudithook(_on_audit_event)
        _watch_spawned_workers()
    if PLAN["reads_outside"]:
        lookups.start(_on_lookup)
        sys.addaudithook(_on_socket_event)
        sys.addaudithook(_on_creation)


def start_job(job_log: str, every_line: bool) -> None:
    """Begin one job of a fork server, with a log of its own."""
    global log
    log = os.environ["GATEKEEPER_LOG"] = job_log
    if every_line:
        os.environ["GATEKEEPER_TRACE"] = "1"
        _trace_every_line()


def enter(name: str) -> None:
    """Credit what runs from now on to this test, in child processes too."""
    global test
    test = os.environ["GATEKEEPER_TEST"] = name
    _logged.clear()


def write(event: tuple[object, ...], about: str = AT_IMPORT) -> None:
    """Append one whole line, so that processes can share the log."""
    descriptor = _Real.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    _Real.write(descriptor, _Real.dumps([type(event).__name__, about, *event]).encode() + b"\n")
    _Real.close(descriptor)


def record(event: tuple[object, ...]) -> None:
    """Log something that the current test did, unless it has done so before."""
    if (type(event), event) not in _logged:
        _logged.add((type(event), event))
        try:  # noqa: SIM105 - contextlib is slow to import
            write(event, test)
        except OSError:
            pass  # the test took our files away; that must not fail it


def imported_modules() -> Iterator[tuple[str, dict[str, Any]]]:
    """The file and the namespace of each imported module that has a file."""
    for module in list(sys.modules.values()):
        namespace = getattr(module, "__dict__", {})
        if isinstance(file := namespace.get("__file__"), str):
            yield os.path.normpath(file), namespace


def project_modules() -> dict[str, dict[str, Any]]:
    """The namespaces of the project's imported modules, by path."""
    return {file[len(ROOT) :]: namespace for file, namespace in imported_modules() if file.startswith(ROOT)}


def calling_files() -> Iterator[str]:
    """The file of each frame on the stack, from the inside out."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame.f_code.co_filename
        frame = frame.f_back


def _on_line(path: str, line: int) -> None:
    if (Line, (path, line)) not in _logged:  # making the event costs more than this test
        record(Line(path, line))


def _trace_every_line() -> None:
    import threading

    def on_line(frame: FrameType, event: str, raised: Any) -> Any:
        if event == "line" and frame.f_lineno:
            _on_line(frame.f_code.co_filename[len(ROOT) :], frame.f_lineno)
        elif event == "exception":
            _, error, traceback = raised
            for listener in exception_listeners:
                listener(frame, error, traceback)
        return on_line

    def on_call(frame: FrameType, _event: str, _: object) -> Any:
        code = frame.f_code
        if code.co_name.startswith("assert") and frame.f_back and frame.f_back.f_code.co_filename.startswith(ROOT):
            record(Asserted())
        if code.co_filename.startswith(ROOT):
            return on_line
        if code.co_name == "__init__" and code.co_argcount:
            _on_instance(type(frame.f_locals.get(code.co_varnames[0])))
        return None

    threading.settrace(on_call)
    sys.settrace(on_call)


def _on_instance(of_class: type) -> None:
    """Log the project's classes among this one and its bases. No metaclass or module gets to run code for that."""
    for each in type.__getattribute__(of_class, "__mro__"):
        module = type.__getattribute__(each, "__dict__").get("__module__")
        loaded = sys.modules.get(module) if type(module) is str else None
        file = vars(loaded).get("__file__") if type(loaded) is type(sys) else None
        if type(file) is str and file.startswith(ROOT):
            record(Instantiated(file[len(ROOT) :], type.__getattribute__(each, "__name__")))


class _LineMarkers(instrument.Instrument):
    """Puts a call before each chosen statement. Unlike tracing, it costs nothing elsewhere and spares coverage.py."""

    def begin(self, path: str, source: bytes) -> bool:
        if path in PLAN["lines"]:
            record(Marked(path))
        return path in PLAN["lines"]

    def rewrite(self, path: str, tree: ast.Module) -> None:
        import ast

        lines = set(PLAN["lines"][path])
        for _, block, at in instrument.statements(tree):
            statement = block[at]
            is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            must_stay_first = is_docstring or getattr(statement, "module", "") == "__future__"
            if statement.lineno in lines and not must_stay_first:
                block.insert(at, instrument.call(_LINE_MARKER, path, statement.lineno, at=statement))


def _on_audit_event(event: str, args: tuple[Any, ...]) -> None:
    if event in _READS:
        path = _path_of(args[1] if event == "import" else args[0])  # an import names a file only for an extension
        if path.startswith(ROOT):
            if event in _OPENS:
                _on_open(path[len(ROOT) :])
        elif path and PLAN["reads_outside"] and not _only_writes(event, args):
            _on_read_outside(path)
    elif event in _STARTS:
        is_our_own_fork = sys._getframe(1).f_globals.get("__package__") == __package__
        if not is_our_own_fork:
            _on_process(_command_of(args))


def _only_writes(event: str, args: tuple[Any, ...]) -> bool:
    return event == "open" and bool(args[2] & (os.O_WRONLY | os.O_TRUNC))


def _command_of(args: tuple[Any, ...]) -> list[str]:
    """Return the command in an audit event's arguments.

    A fork's event has none, and `os.system`'s has only the command. The others have the program before it.
    """
    if not args:
        return []
    command = args[1] if len(args) > 1 else args[0]
    return [str(word) for word in command] if isinstance(command, (list, tuple)) else [str(command)]


def _watch_spawned_workers() -> None:
    """Notice the workers of `multiprocessing`, which starts them with a function that raises no audit event."""
    module: Any = __import__("_posixsubprocess")
    fork_exec = module.fork_exec

    def watched(*args: Any) -> Any:
        if sys._getframe(1).f_globals.get("__name__") != "subprocess":
            _on_process([])
        return fork_exec(*args)

    module.fork_exec = watched


def _path_of(name: Any) -> str:
    try:
        return _Real.abspath(_Real.fsdecode(name))
    except (OSError, TypeError, ValueError):  # a descriptor, or the working directory is gone
        return ""


def _is_outside(path: str) -> bool:
    return bool(path) and not (path + os.sep).startswith(_NOT_OUTSIDE)


def _on_read_outside(path: str) -> None:
    if path not in _read_outside and _is_outside(path):
        _read_outside.add(path)
        record(ReadOutside(path))


def _on_lookup(name: Any) -> None:
    path = _path_of(name)
    if path not in _looked_for and _is_outside(path):
        _looked_for.add(path)
        record(LookedFor(path))


def _on_creation(event: str, args: tuple[Any, ...]) -> None:
    if event == "os.mkdir" or (event == "open" and args[2] & os.O_CREAT):
        path = _path_of(args[0])
        if _is_outside(path) and not _Real.access(path, os.F_OK):
            record(CreatedOutside(path))


def _on_socket_event(event: str, args: tuple[Any, ...]) -> None:
    """Log a connection to any server that this process did not start itself."""
    if event == "socket.bind" and hasattr(args[0], "__weakref__"):
        still_alive = [server for server in _own_servers if server()]
        _own_servers[:] = [*still_alive, ref(args[0])]
    elif event == "socket.connect" and not any(_listens_at(server(), args[1]) for server in _own_servers):
        record(UsedUnknown())


def _listens_at(server: Any, address: Any) -> bool:
    try:
        own = server.getsockname()
        if isinstance(own, tuple):
            return bool(own[1] == address[1])  # the ports: a host has several names
        return bool(own == address)
    except (AttributeError, OSError, IndexError):  # it is gone or closed
        return False


def _on_open(path: str) -> None:
    for listener in file_listeners:
        listener(path)
    _record_read(path)


def _record_read(path: str) -> None:
    """Log a read of a data file, or a read by test code of a Python file as text."""
    if not PLAN["reads"] or "__pycache__" in path or path.endswith(".pyc"):
        return
    is_python = path.endswith(".py")
    reader = ""  # the innermost of the project's files on the stack
    for file in calling_files():
        if is_python and (file.startswith("<frozen importlib") or file.endswith(("warnings.py", "traceback.py"))):
            return  # Python is importing it, or quoting a line of it
        if file.startswith(ROOT):
            reader = file[len(ROOT) :]
            break
    if not is_python:
        record(Read(path, reader in TEST_CODE))
    elif reader in TEST_CODE:
        record(ReadSource(path, reader))


def _on_process(command: list[str]) -> None:
    """Record that a process starts. `command` is empty for a fork."""
    for listener in process_listeners:
        listener(command)
    if not command:
        return
    is_python = "python" in os.path.basename(command[0])
    is_isolated = is_python and not _ISOLATING_FLAGS.isdisjoint(command[1:3])  # later words may be a script's own
    has_no_recorder = is_isolated or not is_python
    if PLAN["reads_outside"] and has_no_recorder:
        record(UsedUnknown())
    if PLAN["reads"]:
        record(StartedProcess(is_isolated))
        for path in map(_path_of, command):
            if path.startswith(ROOT):
                _record_read(path[len(ROOT) :])
