"""The command line. Each command is a module here that defines `command`, and is imported only when used."""

from __future__ import annotations

import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import Any, TextIO

import click

from gatekeeper import __version__
from gatekeeper.core.text import sanitize
from gatekeeper.errors import GateError, UsageError

COMMANDS = (
    "check",
    "compare",
    "doctor",
    "replay",
    "verifier",
    "audit",
    "judge",
    "explain",
    "init",
    "hook",
    "times",
    "action",
    "publish",
)
INTERRUPTED = 130
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gatekeeper")
def cli() -> None:
    """A merge gate for pull requests written by coding agents.

    Exit codes: 0 pass, 1 fail, 2 bad usage or settings, 3 error, 4 hold.
    """


def main() -> None:
    gc.set_threshold(50_000)  # imports and syntax trees make many objects, and little garbage
    atexit.register(gc.freeze)  # nor is a last collection worth waiting for
    sys.stdout, sys.stderr = _reopened(sys.stdout), _reopened(sys.stderr)
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # nohup ignores it
            signal.signal(number, _interrupt)
    try:
        sys.exit(cli.main(prog_name="gatekeeper", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(UsageError.exit_code)
    except (click.Abort, KeyboardInterrupt):
        _leave("interrupted", INTERRUPTED)
    except UsageError as error:
        _leave(str(error), error.exit_code)
    except GateError as error:
        _leave(f"{error}\n{error.detail}".strip(), error.exit_code)
    except OSError as error:
        _leave(str(error), GateError.exit_code)
    except Exception as error:  # exit code 1, Python's own, would read as a verdict
        _leave(f"Gatekeeper itself failed: {type(error).__name__}: {error}", GateError.exit_code)


def _interrupt(*_: object) -> None:
    """Stop as Ctrl-C does. Further signals are ignored, so that the clean-up runs to its end."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


class _Output(io.FileIO):
    """Drops what nobody is reading, so that `gatekeeper check | head` still exits with its verdict."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _reopened(stream: TextIO | None) -> TextIO:
    raw = _Output(stream.fileno(), "w", closefd=False) if stream else _Output(os.devnull, "w")
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=True)


def _leave(message: str, code: int) -> None:
    click.echo(sanitize(f"gatekeeper: {message}"), err=True)
    sys.exit(code)
