"""The arguments that each known program is given.

A command that does not start its program headless, such as a bare name, gets all that the judge needs. One that does
is written out, and gets only the flags that switch off tools.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gatekeeper.rungs.judge.programs import codex


def is_known(program: str) -> bool:
    return program in _RECIPES


def arguments(program: str, given: Sequence[str], model: str | None) -> list[str]:
    """Return the `given` arguments with those that they lack. A written-out command does not get `model`."""
    recipe = _RECIPES.get(program)
    return recipe(given, model) if recipe else list(given)


def _claude(given: Sequence[str], model: str | None) -> list[str]:
    # `--tools` takes a list, so a flag must come between it and the user's words.
    no_tools = ["--tools", "", "--strict-mcp-config"]
    if _has(given, "-p", "--print"):
        return [*no_tools, *given]
    return [
        *("-p", "--safe-mode", *no_tools, "--no-session-persistence"),
        *_unless_given(given, "--output-format", "json"),
        *_unless_given(given, "--json-schema", "{schema}"),
        *_unless_given(given, "--model", model),
        *given,
    ]


def _codex(given: Sequence[str], model: str | None) -> list[str]:
    if not any(word in codex.EXEC for word in given):
        given = [
            "exec",
            *_lacking(given, "--ephemeral", "--ignore-rules", "--skip-git-repo-check", "--json"),
            *_unless_given(given, "--sandbox", "read-only", short="-s"),
            *_unless_given(given, "--output-schema", "{schema_file}"),
            *_unless_given(given, "--model", model, short="-m"),
            *given,
        ]
    return codex.with_settings(given, codex.NO_TOOLS)


def _copilot(given: Sequence[str], model: str | None) -> list[str]:
    no_tools = ["--available-tools=none", "--disable-builtin-mcps"]  # an empty list would mean every tool
    if _has(given, "-p", "--prompt", "-s", "--silent"):
        return [*_lacking(given, *no_tools), *given]
    flags = _lacking(given, *no_tools, "--silent", "--no-custom-instructions", "--no-ask-user")
    return [*flags, *_unless_given(given, "--model", model), *given]


def _gemini(given: Sequence[str], model: str | None) -> list[str]:
    """Return Gemini's arguments. They have no flag against tools, since its settings switch those off."""
    if _has(given, "-p", "--prompt"):
        return list(given)
    return [
        *("--prompt", "Answer the request above."),
        *_unless_given(given, "--output-format", "json", short="-o"),
        *_unless_given(given, "--model", model, short="-m"),
        *given,
    ]


def _llm(given: Sequence[str], model: str | None) -> list[str]:
    """Return the arguments for `llm`, which has no tools unless asked. It refuses `--schema` for many models."""
    only_chooses_model = len(given) <= 2 and _has(given[:1], "-m", "--model")
    if given and not only_chooses_model:
        return list(given)
    return ["--no-log", "--no-stream", *_unless_given(given, "--model", model, short="-m"), *given]


_RECIPES: dict[str, Callable[[Sequence[str], str | None], list[str]]] = {
    "claude": _claude,
    "codex": _codex,
    "copilot": _copilot,
    "gemini": _gemini,
    "llm": _llm,
}


def _has(given: Sequence[str], *flags: str) -> bool:
    return any(word.partition("=")[0] in flags for word in given)


def _unless_given(given: Sequence[str], flag: str, value: str | None, *, short: str | None = None) -> list[str]:
    return [flag, value] if value and not _has(given, flag, short or flag) else []


def _lacking(given: Sequence[str], *flags: str) -> list[str]:
    return [flag for flag in flags if flag not in given]
