"""Run Gatekeeper's command line in a fork of a process that has already imported it.

Imports are most of what a short command costs. A test of start-up, signals or the process's own environment must
start a new interpreter instead.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import warm_mypy

from gatekeeper.cli import COMMANDS, main
from gatekeeper.core.settings import RUNGS

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        __name__,
        "pytest",  # each fork imports the parent's __main__
        "github",
        "gatekeeper.github.action",
        *(f"gatekeeper.cli.{name}" for name in COMMANDS),
        *(rung.module for rung in RUNGS.values()),
    ]
)


def gatekeeper(args, cwd, env=None, input="", merge_output=False):
    """As `subprocess.run` with captured text."""
    args = ["gatekeeper", *map(str, args)]
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("in", "out", "err"))
        stdin.write_text(input)
        stderr.touch()
        files = (stdin, stdout, stdout if merge_output else stderr)
        variables = dict(os.environ if env is None else env)
        fork = _FORKS.Process(target=_run, args=(args, cwd, variables, files, warm_mypy.folder))
        fork.start()
        fork.join()
        return subprocess.CompletedProcess(args, fork.exitcode, stdout.read_text(), stderr.read_text())


def _run(args, cwd, env, files, mypy_caches):
    warm_mypy.folder = mypy_caches
    for number, (path, mode) in enumerate(zip(files, "raa", strict=True)):
        with open(path, mode) as file:
            os.dup2(file.fileno(), number)
    sys.stdin, sys.argv = os.fdopen(0), args
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    os.chdir(cwd)
    main()
