"""A local program as the model: the prompt goes to its standard input, and it prints the answer."""

from __future__ import annotations

import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gatekeeper.core.settings import IN_JUDGE_VARIABLE, JUDGE_KEY_VARIABLE
from gatekeeper.core.text import one_line
from gatekeeper.errors import GateError
from gatekeeper.repo.git import LOCATING_VARIABLES
from gatekeeper.rungs.judge import complaints, envelopes
from gatekeeper.rungs.judge.model import MOST_BYTES, NoAnswer, Reply, Schema, redacted
from gatekeeper.rungs.judge.programs import claude, codex, command_line, gemini, recipes, refusals
from gatekeeper.system import process
from gatekeeper.trial import location
from gatekeeper.trial.copy import remove

_MOST_QUOTED_CHARACTERS = 300  # of a program's complaint, in a message
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH")
_LEADING_TO_CHECKOUT = (*LOCATING_VARIABLES, "CLAUDE_PROJECT_DIR", "OLDPWD")
# Every command gets these, since a script may start any of the programs.
_WITHHELD = frozenset({*_LEADING_TO_CHECKOUT, *gemini.WITHHELD})
_VARIABLES = {IN_JUDGE_VARIABLE: "1", **claude.VARIABLES, **codex.VARIABLES}


@dataclass(frozen=True)
class CommandModel:
    command: command_line.CommandLine
    model: str | None
    checkout: Path  # the change can write anything in here, so none of it may run
    key: str
    deadline: float

    def request(self, instructions: str, question: str, schema: Schema) -> dict[str, Any]:
        ending = (
            f"Use no tools. Print one JSON object that fits this JSON Schema, and nothing else: {json.dumps(schema)}"
        )
        prompt = f"{instructions}\n\n{question}\n\n{ending}\n".replace("\0", "\\0")  # a program may stop reading there
        variables = {"environment": dict(self.command.variables)} if self.command.variables else {}
        return {"command": [*self.command.start, *self._arguments], **variables, "input": prompt}

    def complete(self, instructions: str, question: str, schema: Schema) -> Reply:
        if os.environ.get(IN_JUDGE_VARIABLE):
            raise NoAnswer(
                "the judge's command has started Gatekeeper again; switch off that program's tools and hooks"
            )
        name = self.command.program
        refusals.check_program(name)
        prompt = self.request(instructions, question, schema)["input"]
        done = self._run(prompt, json.dumps(schema))
        if done.timed_out:
            raise self._no_answer(f"{name} ran out of time", done, prompt)
        if done.flooded:
            raise NoAnswer(f"{name} printed more than {MOST_BYTES // 2**20} MiB")
        reply, failure = envelopes.unwrap(done.stdout.decode("utf-8-sig", "replace"))
        if done.code:
            raise self._no_answer(f"{name} exited with {done.code}", done, prompt)
        if failure:
            raise self._no_answer(f"{name} failed", done, prompt)
        if not reply.text.strip():
            raise self._no_answer(f"{name} printed no answer", done, prompt)
        return reply

    def _no_answer(self, what: str, done: process.Completed, prompt: str) -> NoAnswer:
        """Return the error to raise, with the reason that the program gave."""
        # Codex prints the prompt, whose text must not be taken for the program's own.
        output = [
            data.decode("utf-8-sig", "replace").replace(prompt.strip(), "") for data in (done.stdout, done.stderr)
        ]
        if done.timed_out:  # some programs retry a refused request until they are ended
            complaint = complaints.stated_error(*output)
            what += ", after this" if complaint else "; raise [judge] timeout if it needs longer"
        else:
            complaint = complaints.stated_error(*output) or complaints.last_words(*output)
        quoted = one_line(redacted(complaint, self.key), _MOST_QUOTED_CHARACTERS)
        return NoAnswer(f"{what}: {quoted}" if quoted else what, done.output, self.key)

    def was_cut(self, instructions: str, question: str, schema: Schema, reply: Reply) -> tuple[bool, list[Reply]]:
        """Report no cut. A command adds text of its own to the prompt, so its token counts cannot show one."""
        return False, []

    @property
    def _arguments(self) -> list[str]:
        return recipes.arguments(self.command.program, self.command.arguments, self.model)

    def _run(self, prompt: str, schema: str) -> process.Completed:
        scratch = location.temporary_folder(self.checkout)
        try:
            folder = scratch / "empty"
            folder.mkdir()
            schema_file = scratch / "schema.json"
            schema_file.write_text(schema)
            env = self._environment(folder)
            words = self._resolved([*self.command.start, *self._arguments], env)
            self._guard_scripts(command_line.with_scripts(words), prompt, folder, env)
            words = [word.replace("{schema_file}", str(schema_file)).replace("{schema}", schema) for word in words]
            if self.command.program == "codex":
                words = self._with_codex_settings(words, scratch, folder, env)
            # For every command, since any script may start Gemini, and only its home folder can switch its tools off.
            with gemini.temporary_home(scratch / "gemini", folder, env) as variables:
                return self._start(words, folder, env | variables, prompt)
        finally:
            remove(scratch)

    def _guard_scripts(self, command_text: str, prompt: str, folder: Path, env: dict[str, str]) -> None:
        """Take the tools from a program that a script starts, or refuse to run it. None of our flags reaches it."""
        if command_line.names_program(command_text, "claude"):
            claude.deny_tools(folder)
        if recipes.is_known(self.command.program):
            return
        refusals.check_copilot(command_text)
        if command_line.names_program(command_text, "codex"):
            codex.check_script(command_text, prompt, env)

    def _with_codex_settings(self, words: list[str], scratch: Path, folder: Path, env: dict[str, str]) -> list[str]:
        """Add the settings that depend on this machine: its models, skills and MCP servers."""
        start, arguments = words[: len(self.command.start)], words[len(self.command.start) :]
        models = self._start([*start, *codex.LIST_MODELS], folder, env).stdout
        settings = [*codex.catalog_settings(models, scratch), *codex.user_settings(arguments, env)]
        return [*start, *codex.with_settings(arguments, settings)]

    def _start(self, words: list[str], folder: Path, env: dict[str, str], prompt: str = "") -> process.Completed:
        seconds = self.deadline - time.monotonic()
        stdin = prompt.encode(errors="replace")
        try:
            return process.run(words, folder, env, timeout=seconds, stdin=stdin, cap=MOST_BYTES)
        except GateError as error:
            raise NoAnswer(str(error)) from None

    def _environment(self, folder: Path) -> dict[str, str]:
        """Return our own environment variables, without anything that leads to the checkout."""
        inherited = {**os.environ, JUDGE_KEY_VARIABLE: self.key} if self.key else os.environ
        env = {name: value for name, value in self.command.environment(inherited).items() if name not in _WITHHELD}
        for name in set(_SEARCH_PATHS) & set(env):
            absolute = filter(os.path.isabs, env[name].split(os.pathsep))
            env[name] = os.pathsep.join(place for place in absolute if not self._is_in_checkout(place))
        return env | _VARIABLES | {"PWD": str(folder)}

    def _resolved(self, words: list[str], env: dict[str, str]) -> list[str]:
        """The command with its program's full path. Raises NoAnswer if it names a file in the checkout."""
        name, *rest = (os.path.expanduser(word) if word.startswith("~/") else word for word in words)
        is_relative_path = "/" in name and not os.path.isabs(name)
        program = None if is_relative_path else shutil.which(name, path=env.get("PATH"))
        if program is None:
            fix = "install it outside the repository, and give its name or its absolute path in [judge] command"
            raise NoAnswer(f"there is no program {name!r} outside the repository; {fix}")
        values = (word.partition("=")[2] if word.startswith("-") else word for word in rest)  # also of `--option=value`
        for path in (program, *values):
            if os.path.isabs(path) and self._is_in_checkout(path):
                raise NoAnswer(f"[judge] command uses {path}, which a change could edit; move it out of the repository")
        return [program, *rest]

    def _is_in_checkout(self, path: str) -> bool:
        """Whether the path itself, or the file that it links to, is inside the checkout."""
        itself = Path(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        return any(place.is_relative_to(self.checkout.resolve()) for place in (itself, Path(os.path.realpath(path))))
