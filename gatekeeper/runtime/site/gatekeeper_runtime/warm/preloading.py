"""Imports libraries ahead of time, and notes what each import depends on.

An import is refused if it could have gone otherwise in an experiment's own process: if it reaches the project's code,
the working directory or a variable that experiments set, or if it warns or acts on anything outside the process.
"""

from __future__ import annotations

import builtins
import os
import sys
import warnings
from importlib import _bootstrap, import_module
from importlib.machinery import ExtensionFileLoader, PathFinder

from .. import fixed_paths, lookups, paths, stand_in
from . import standard_library
from .library import LIBRARIES, Library, namespace_of, place_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any

_STARTS = ("subprocess.Popen", "os.posix_spawn", "os.exec", "os.system", "os.fork", "os.forkpty")
_NETWORK = ("socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo", "socket.gethostbyname")
_CHANGES = ("os.chdir", "os.mkdir", "os.remove", "os.rename", "os.symlink", "os.link")
_REFUSED_EVENTS = frozenset({*_STARTS, *_NETWORK, *_CHANGES, "sqlite3.connect"})
_OF_ONE_PROCESS = ("argv", "stdin", "stdout", "stderr")  # in `sys`
_watches: list[_Watch] = []  # the one that is at work, if any


class _Refused(BaseException):
    """Ends an import. It is no Exception, so that a library's `except` does not take it for a missing module."""


def watch_files() -> None:
    """Call this once, before any library can keep a reference to the functions that it wraps."""

    def on_path(path: Any) -> None:
        if _watches and not isinstance(path, int) and not os.path.isabs(os.fsdecode(path)):
            _watches[0].refuse()

    def on_getcwd(original: Callable[[], str]) -> str:
        if _watches and not standard_library.is_called_by_one():
            _watches[0].refuse()
        return original()

    def on_event(event: str, args: tuple[Any, ...]) -> None:
        if _watches:
            _watches[0].on_event(event, args)

    sys.addaudithook(on_event)
    lookups.start(on_path)
    stand_in.wrap(os, "getcwd", on_getcwd)


def preload(names: Iterable[str], left_out: Iterable[str], varying: Iterable[str]) -> tuple[list[str], bool]:
    """Import these modules. Returns the ones that were refused or failed, and whether the process is fit for use.

    It is unfit if a module that did load holds on to one that did not. Then try again in a new process, and leave out
    what this one returned.
    `left_out` names modules that may not be imported, and `varying` the variables that may not be read.
    """
    watch = _Watch(set(left_out), set(varying))
    patches: list[tuple[Any, str, Callable[..., Any]]] = [
        (_bootstrap, "_find_and_load", watch.load),
        (_bootstrap, "_gcd_import", watch.import_by_name),
        (builtins, "__import__", watch.import_statement),
        (os._Environ, "__getitem__", watch.read_variable),
        (os._Environ, "__setitem__", watch.refuse),
        (os._Environ, "__delitem__", watch.refuse),
        (os._Environ, "__iter__", watch.list_variables),
        (warnings, "showwarning", watch.refuse),
    ]
    if threading := sys.modules.get("threading"):  # not every Python has an audit event for this
        patches.append((threading.Thread, "start", watch.refuse))
    with warnings.catch_warnings():  # as pytest does, this drops the filters that a library adds
        warnings.simplefilter("always")
        originals = [(owner, name, _patch(owner, name, wrapper)) for owner, name, wrapper in patches]
        writes_bytecode, sys.dont_write_bytecode = not sys.dont_write_bytecode, True
        _watches.append(watch)
        try:
            for name in names:
                _try_import(name)
        finally:
            _watches.clear()
            sys.dont_write_bytecode = not writes_bytecode
            for owner, name, original in originals:
                setattr(owner, name, original)
    _note_borrowed_values()
    spoiled = _depending_on(watch.failed)
    return sorted(watch.refused | spoiled), not spoiled


def _patch(owner: Any, name: str, wrapper: Callable[..., Any]) -> Any:
    """Send the calls of a function to `wrapper`, with the original as its first argument. Returns the original."""
    original = getattr(owner, name)

    def patched(*args: Any, **options: Any) -> Any:
        return wrapper(original, *args, **options) if _watches else original(*args, **options)

    setattr(owner, name, patched)
    return original


def _try_import(name: str) -> None:
    try:
        import_module(name)
    except BaseException:  # a fork that needs it imports it for itself
        return


def _note_borrowed_values() -> None:
    for library in LIBRARIES.values():
        values = {(source, name): namespace_of(sys.modules.get(source)).get(name) for source, name in library.borrowed}
        library.borrowed = {key: value for key, value in values.items() if callable(value)}


def _depending_on(names: set[str]) -> set[str]:
    """The libraries that import one of these modules, directly or not."""
    found: set[str] = set()
    while names:
        names = {each.name for each in LIBRARIES.values() if not names.isdisjoint(each.imports)} - found
        found |= names
    return found


class _Watch:
    def __init__(self, left_out: set[str], varying: set[str]) -> None:
        self.refused = left_out
        self.failed: set[str] = set()  # those of them that were stopped, or raised an error
        self._varying = varying
        self._loading: list[Library] = []  # each has imported the next
        self._known = set(sys.modules)

    def refuse(self, *_: object) -> None:
        """End every import that is under way."""
        if self._loading:
            self.refused.update(library.name for library in self._loading)
            raise _Refused

    def on_event(self, event: str, args: tuple[Any, ...]) -> None:
        if not self._loading:
            return
        if event in _REFUSED_EVENTS or (
            event == "open" and args[2] & fixed_paths.WRITE_FLAGS and args[0] != os.devnull
        ):
            self.refuse()
        if event in ("open", "os.listdir", "os.scandir") and not isinstance(args[0], int):
            path = os.fsdecode(args[0] or os.curdir)
            if not os.path.isabs(path) or (event == "open" and paths.is_in_checkout(path)):
                self.refuse()
        if event == "import" and args[1] and paths.is_in_checkout(args[1]):  # it names the file of an extension module
            self.refuse()

    def list_variables(self, original: Callable[..., Any], environment: Any) -> Any:
        if not standard_library.is_called_by_one():
            self.refuse()
        return original(environment)

    def read_variable(self, original: Callable[..., Any], environment: Any, key: Any) -> Any:
        if standard_library.is_called_by_one():
            return original(environment, key)
        name = os.fsdecode(key)
        if name in self._varying:
            self.refuse()
        if self._loading:
            value = os.environb._data.get(os.fsencode(name))  # type: ignore[attr-defined]
            self._loading[-1].variables[name] = None if value is None else os.fsdecode(value)
        return original(environment, key)

    # Callers may pass these by the names that `__import__` gives them.
    def import_statement(
        self,
        original: Callable[..., Any],
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> Any:
        module = original(name, globals, locals, fromlist, level)
        if not self._loading:
            return module
        library = self._loading[-1]
        source = _absolute(name, _bootstrap._calc___package__(globals) if level else "", level)  # type: ignore[attr-defined]
        self._note_import(source)
        for member in fromlist or ():
            if source == "sys" and member in _OF_ONE_PROCESS:
                self.refuse()
            for each in namespace_of(module).get("__all__", ()) if member == "*" else [member]:
                if f"{source}.{each}" in sys.modules:
                    library.imports.add(f"{source}.{each}")
                elif source.partition(".")[0] != library.name.partition(".")[0]:
                    library.borrowed[source, each] = None
        return module

    def import_by_name(self, original: Callable[..., Any], name: str, package: str = "", level: int = 0) -> Any:
        module = original(name, package, level)
        self._note_import(_absolute(name, package, level))
        return module

    def _note_import(self, name: str) -> None:
        if name == "__main__":
            self.refuse()
        if self._loading:
            self._loading[-1].imports.add(name)

    def load(self, original: Callable[..., Any], name: str, importer: Callable[[str], Any]) -> Any:
        """Python calls this for each module that is not imported yet, and for some that are."""
        package = name.rpartition(".")[0]
        if package and name not in sys.modules:
            importer(package)
        if name in sys.modules:
            return original(name, importer)
        library = Library(name)
        library.imports.update(filter(None, [package]))
        self._loading.append(library)
        self._known.add(name)
        try:
            self._refuse_if_left_out(name)
            library.module = original(name, importer)
            if name in self.refused:  # it caught our exception
                self.refuse()
        except BaseException as error:
            self._forget(library, error)
            raise
        finally:
            self._loading.pop()
        self._keep(library)
        return library.module

    def _refuse_if_left_out(self, name: str) -> None:
        if name in self.refused or name.endswith("__main__"):
            self.refuse()

    def _forget(self, library: Library, error: BaseException) -> None:
        """An ImportError is the same in every process, so long as the same modules are missing. Others need not be."""
        name = library.name
        self._known.discard(name)
        package, _, last = name.rpartition(".")
        if sys.modules.pop(name, None):
            namespace_of(sys.modules.get(package)).pop(last, None)
        if not isinstance(error, ImportError):
            self.failed.add(name)
            self.refused.update(each.name for each in self._loading)
        elif len(self._loading) > 1:
            importer = self._loading[-2]
            importer.missing |= library.missing | ({name} if error.name == name and not package else set())
            importer.variables.update(library.variables)
            importer.imports |= {each for each in library.imports if each in sys.modules}

    def _keep(self, library: Library) -> None:
        name = library.name
        spec = namespace_of(library.module).get("__spec__")
        if "." not in name and getattr(spec, "origin", None) not in ("built-in", "frozen"):
            library.place = place_of(PathFinder.find_spec(name))
        is_compiled = isinstance(getattr(spec, "loader", None), ExtensionFileLoader)
        if is_compiled and "." in name:
            # Compiled code can take a module that is already there without our seeing it.
            top = name.partition(".")[0] + "."
            library.imports.update(each for each in LIBRARIES if each.startswith(top))
        LIBRARIES[name] = library
        for extra in sys.modules.keys() - self._known if len(sys.modules) != len(self._known) else ():
            self._known.add(extra)
            if "." in extra or not is_compiled:  # what extensions share, such as `cython_runtime`, stays in sight
                self._keep_extra(extra, library)
        self._note_import(name)

    def _keep_extra(self, name: str, maker: Library) -> None:
        """For an entry that a library has put in `sys.modules` itself, such as `six.moves`."""
        LIBRARIES[name] = extra = Library(name)
        extra.module = sys.modules[name]
        extra.imports.add(maker.name)
        maker.imports.add(name)


def _absolute(name: str, package: str, level: int) -> str:
    return str(_bootstrap._resolve_name(name, package, level)) if level else name  # type: ignore[attr-defined]
