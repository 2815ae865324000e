"""Watches connections from inside Python, on a machine where Gatekeeper cannot watch them from outside.

Where the kernel denies them all, this only logs the address. Where nothing does, it stops the test before the
connection, and before any step that could make one out of Python's sight.
"""

from __future__ import annotations

import errno
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Record = Callable[..., None]  # takes the name of a type in `events`, then its fields

_NAMES_AN_ADDRESS = ("socket.connect", "socket.sendto", "socket.sendmsg")
_STARTS_A_PROGRAM = ("subprocess.Popen", "os.posix_spawn", "os.exec", "os.spawn", "os.system")
_OUR_VARIABLES = ("PYTHONPATH", "GATEKEEPER_CONNECTIONS")
_WITHOUT_OUR_HOOKS = ("I", "E", "S")  # Python's flags


def start(record: Record, must_refuse: bool) -> None:
    from .events import REFUSED, UNKNOWN_ADDRESS

    def on_event(event: str, args: tuple[Any, ...]) -> None:
        if event in _NAMES_AN_ADDRESS and args[1] is not None:
            address = _as_text(args[1])
        elif must_refuse and _leaves_python(event, args):
            address = UNKNOWN_ADDRESS
        else:
            return
        record("Connection", address, REFUSED)
        if event == "import":  # a library may have a version in pure Python to fall back on
            raise ImportError(f"Permission denied: compiled code, such as {args[0]}, could reach a service")
        if must_refuse:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    sys.addaudithook(on_event)


def _as_text(address: Any) -> str:
    if not isinstance(address, tuple):
        return os.fsdecode(bytes(address) if isinstance(address, bytearray) else address).replace("\0", "@")
    return f"[{address[0]}]:{address[1]}" if ":" in str(address[0]) else f"{address[0]}:{address[1]}"


def _leaves_python(event: str, args: tuple[Any, ...]) -> bool:
    """Whether an audit event loads compiled code or starts a program, whose connections we would not see."""
    if event == "import":
        extension_file = args[1]  # None for any other kind of module
        # The standard library's own extensions are in lib-dynload, and raise audit events.
        return bool(extension_file) and os.path.basename(os.path.dirname(extension_file)) != "lib-dynload"
    if event == "ctypes.dlopen":
        return args[0] is not None  # None opens the running program, as ctypes does when it is imported
    if event == "subprocess.Popen" and _is_watched_python(*args):
        return False
    return event in _STARTS_A_PROGRAM


def _is_watched_python(program: Any, command: list[Any], _folder: Any, env: Any) -> bool:
    """Whether the child is this interpreter, started so that it runs this module too."""
    flags = "".join(word for word in map(str, command) if word.startswith("-") and not word.startswith("--"))
    skips_our_hooks = any(flag in flags for flag in _WITHOUT_OUR_HOOKS)
    has_our_variables = env is None or all(env.get(name) == os.environ.get(name) for name in _OUR_VARIABLES)
    return str(program) == sys.executable and has_our_variables and not skips_our_hooks
