"""tox, from tox.ini, setup.cfg, tox.toml or pyproject.toml."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from typing import Any

from gatekeeper.repo.workflows.files import ROOT, Files, ini, items, join, string, strings, table
from gatekeeper.repo.workflows.runners.call import Call
from gatekeeper.repo.workflows.script import Script

Sections = dict[str, dict[str, Any]]
_RUNS_NOTHING = ("--notest", "-n", "-l", "-a", "--listenvs", "--showconfig", "--version", "--help", "list", "config")
_PLACES = {"envpython": "python", "env_python": "python", "toxinidir": "{root}", "tox_root": "{root}", "/": "/"}
_MOST_ENVIRONMENTS = 200


def every_call(files: Files, path: str) -> list[Call]:
    """The default environments, and then each that has a section of its own."""
    usual = Call("tox", ["-c", path], "", {}, files)
    named = [title[8:] for title in _settings(usual)[1] if title[:8] == "testenv:"]
    return [usual, *(Call("tox", ["-c", path, "-e", name], "", {}, files) for name in named)]


def scripts(call: Call) -> list[Script] | None:
    path, sections = _settings(call)
    if not path:
        return None
    if call.has(*_RUNS_NOTHING):
        return []
    core = sections.get("tox") or sections.get("tox:tox") or {}
    listed = _names(core.get("envlist") or core.get("env_list") or "py")
    chosen = ",".join(call.values("-e")) or call.variables.get("TOXENV", "")
    names = listed if not chosen or "$" in chosen or chosen == "ALL" else _names(chosen)
    if factors := call.values("-f", many=True):
        names = [name for name in names if any(_applies(factor, name) for factor in factors)]
    skipped = "|".join([*call.values("--skip-env"), call.variables.get("TOX_SKIP_ENV", "")])
    words = re.findall(r"[\w-]+", skipped)
    names = [name for name in names if skipped.strip("|") != ".*" and not any(word in name for word in words)]
    return list(dict.fromkeys(script for name in names for script in _environment(name, sections, path, call)))


def _settings(call: Call) -> tuple[str, Sections]:
    for name in call.values("-c", "--conf") or ("tox.ini", "setup.cfg", "pyproject.toml", "tox.toml"):
        document = call.files.document(path := join(call.folder, name))
        if name.endswith(".toml"):
            native = table(document, "tool", "tox") if name.endswith("pyproject.toml") else document
            try:
                document = ini(string(native.get("legacy_tox_ini"))) or (native and _from_toml(native))
            except ValueError:
                document = {}
        if any(section.startswith(("tox", "testenv")) for section in document):
            return path, document
    return "", {}


def _from_toml(native: dict[str, Any]) -> Sections:
    def word(part: object) -> str:
        default = " ".join(strings(table(part).get("default")))
        return shlex.quote(part) if isinstance(part, str) else f"{{posargs:{default}}}"

    def section(options: dict[str, Any]) -> dict[str, Any]:
        commands = "\n".join(" ".join(map(word, items(command))) for command in items(options.get("commands")))
        variables = "\n".join(f"{key} = {value}" for key, value in table(options, "set_env").items())
        written = {"commands": commands, "set_env": variables}
        return {key: written.get(key, str(value)) for key, value in options.items()}

    sections = {f"testenv:{name}": section(table(options)) for name, options in table(native, "env").items()}
    core = {"envlist": ",".join(strings(native.get("env_list")))}
    return {"tox": core, "testenv": section(table(native, "env_run_base")), **sections}


def _environment(name: str, sections: Sections, path: str, call: Call) -> Iterator[Script]:
    own = (options for title, options in sections.items() if title[:8] == "testenv:" and name in _names(title[8:]))
    options = {
        key.replace("_", ""): value for each in (sections.get("testenv", {}), *own) for key, value in each.items()
    }

    def fill(found: re.Match[str]) -> str:
        kind, _, rest = found[1].partition(":")
        if kind == "posargs":
            return shlex.join(call.passed_on) or rest
        if kind == "env":
            return call.variables.get(rest.partition(":")[0]) or rest.partition(":")[2]
        return _PLACES.get(kind, f"${kind}").replace("{root}", f"{ROOT}/{call.folder}".rstrip("/"))

    def lines(key: str) -> Iterator[str]:
        text = re.sub(
            r"\{\[([^\]]+)\](\w+)\}", lambda at: string(table(sections, at[1]).get(at[2])), options.get(key, "")
        )
        for line in re.sub(r"\\\s*\n", " ", text).splitlines():
            conditional = re.match(r"([\w!{},.-]+):\s+(.*)", line.strip())
            if line.strip() and (not conditional or any(_applies(each, name) for each in _names(conditional[1]))):
                line = conditional[2] if conditional else line.strip()
                yield re.sub(r"\{([^{}]+)\}", fill, re.sub(r"\{([^{}]+)\}", fill, line))

    variables = tuple(
        (key.strip(), value.strip()) for key, _, value in (line.partition("=") for line in lines("setenv"))
    )
    folder = join(call.folder, "".join(line for line in lines("changedir") if "$" not in line))
    forgiven = "".join(lines("ignoreoutcome")).lower() == "true"
    restrictions = frozenset(f"only on the platform {line}" for line in lines("platform"))
    section = f":{name}]" if "commands" in table(sections, f"testenv:{name}") else "[testenv]"
    for line in (*lines("commandspre"), *lines("commands"), *lines("commandspost")):
        number = call.line_of(path, re.sub(r"^(-|python|-m|\s)+ |\s.*", "", line), section, "commands")
        yield Script(
            line.lstrip("- "),
            path,
            number,
            folder,
            variables,
            restrictions,
            failure_ignored=forgiven or line[:1] == "-",
        )


def _applies(factors: str, name: str) -> bool:
    return all((factor.lstrip("!") in name.split("-")) != factor.startswith("!") for factor in factors.split("-"))


def _names(text: str) -> list[str]:
    """'py{310,311}-x, lint' as three names."""
    names = re.findall(r"(?:\{[^{}]*\}|[^\s,{}])+", re.sub(r"#.*", "", text))
    while len(names) < _MOST_ENVIRONMENTS and (braced := next((name for name in names if "{" in name), None)):
        before, choices, after = re.split(r"[{}]", braced, maxsplit=2)
        at = names.index(braced)
        names[at : at + 1] = [before + choice.strip() + after for choice in choices.split(",")]
    return names[:_MOST_ENVIRONMENTS]
