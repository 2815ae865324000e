"""Denies Unix sockets with seccomp, on kernels whose Landlock cannot. GitHub's hosted runners have such a kernel.

A local database is reached that way, often from compiled code that no Python hook sees. Socket pairs stay allowed.
"""

from __future__ import annotations

import errno
import functools
import os
import struct
import sys
from collections.abc import Callable

_PR_SET_SECCOMP, _MODE_FILTER, _AF_UNIX = 22, 2, 1
# For each machine: its AUDIT_ARCH, and the number of socket(2).
_MACHINES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}
# From linux/filter.h and linux/seccomp.h.
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER_OFFSET, _ARCH_OFFSET, _FIRST_ARGUMENT_OFFSET = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


@functools.cache
def can_deny() -> bool:
    if sys.platform != "linux" or os.uname().machine not in _MACHINES:
        return False
    import ctypes

    # A kernel with filters objects to the missing program, and one without them to the mode.
    ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_MODE_FILTER), None)
    return ctypes.get_errno() == errno.EFAULT


def denier() -> Callable[[], int]:
    """A function that denies them to its process and its children. It needs no_new_privs, and returns -1 on failure."""
    import ctypes

    arch, number = _MACHINES[os.uname().machine]
    conditions = ((_ARCH_OFFSET, arch), (_NUMBER_OFFSET, number), (_FIRST_ARGUMENT_OFFSET, _AF_UNIX))
    steps = []
    for left, (offset, value) in zip((2, 1, 0), conditions, strict=True):
        steps += [(_LOAD, 0, 0, offset), (_JUMP_IF_EQUAL, 0, 2 * left + 1, value)]  # else to the last step
    steps += [(_RETURN, 0, 0, _FAIL_WITH | errno.EACCES), (_RETURN, 0, 0, _ALLOW)]
    code, prctl = (
        ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *s) for s in steps)),
        ctypes.CDLL(None, use_errno=True).prctl,
    )

    def deny() -> int:
        program = struct.pack("HP", len(steps), ctypes.addressof(code))
        return int(prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_MODE_FILTER), program))

    return deny
