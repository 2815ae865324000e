"""Says whether this process may fork."""

import os
import signal
import sys
import warnings

from . import unpatched


def can_fork() -> bool:
    """Whether forking is safe: this process has one thread. A fork lacks the others, so a test could hang on one."""
    threading = sys.modules.get("threading")
    if not (hasattr(os, "fork") and os.path.isdir("/proc/self/task")) or (threading and threading.active_count() > 1):
        return False
    # Python does not know of threads that compiled code started. Some libraries, such as OpenBLAS, end theirs at a
    # fork and are safe, so count after one.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        child = unpatched.fork()
    if child == 0:
        os._exit(0)
    alone = len(os.listdir("/proc/self/task")) == 1
    os.kill(child, signal.SIGKILL)
    unpatched.waitpid(child, 0)
    return alone
