"""The Linux calls with which a process puts itself in the sandbox. Gatekeeper says what the sandbox allows."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, NoReturn

# From linux/prctl.h, linux/landlock.h and linux/seccomp.h.
_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38
_LANDLOCK_RESTRICT_SELF = 446
_SET_MODE_FILTER = 1
_BYTES_IN_AN_INSTRUCTION = 8


class Kernel:
    """Make one before a fork, since importing ctypes after it may be slow or unsafe. A failed call raises OSError."""

    def __init__(self) -> None:
        import ctypes
        import struct

        self._ctypes = ctypes
        self._pack = struct.pack
        self._libc = ctypes.CDLL(None, use_errno=True)

    def call(self, number: int, *args: int | bytes) -> int:
        result = int(self._libc.syscall(*self._words(number, *args)))
        if result < 0:
            error = self._ctypes.get_errno()
            raise OSError(error, os.strerror(error))
        return result

    def drop_capability(self, capability: int) -> None:
        """This does nothing in a process that has no right to."""
        self._libc.prctl(*self._words(_PR_CAPBSET_DROP, capability, 0, 0, 0))

    def restrict_files(self, ruleset: int) -> None:
        """Bind this thread, and all that it starts, to the Landlock ruleset with this descriptor."""
        self._gain_no_privileges()
        self.call(_LANDLOCK_RESTRICT_SELF, ruleset, 0)

    def install_filter(self, seccomp_call: int, program: bytes, choices_of_flags: Sequence[int]) -> int:
        """Bind this thread to a seccomp filter, with the first flags that the kernel knows. Returns its answer."""
        code = self._ctypes.create_string_buffer(program)
        header = self._pack("HP", len(program) // _BYTES_IN_AN_INSTRUCTION, self._ctypes.addressof(code))
        self._gain_no_privileges()
        for flags in choices_of_flags[:-1]:
            try:
                return self.call(seccomp_call, _SET_MODE_FILTER, flags, header)
            except OSError:
                continue
        return self.call(seccomp_call, _SET_MODE_FILTER, choices_of_flags[-1], header)

    def exit(self, code: int) -> NoReturn:
        self._libc.exit(code)
        raise AssertionError("`exit` does not return")

    def _gain_no_privileges(self) -> None:
        self._libc.prctl(*self._words(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))

    def _words(self, *args: int | bytes) -> list[Any]:
        return [self._ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
