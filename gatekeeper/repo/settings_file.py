"""Reads and validates Gatekeeper's settings files."""

from __future__ import annotations

import difflib
import re

from gatekeeper import rules
from gatekeeper.core.schema import SchemaError, UnknownKey, build, suggest
from gatekeeper.core.settings import Config, Judge
from gatekeeper.core.text import decode, parse_toml
from gatekeeper.errors import UsageError
from gatekeeper.repo import globs
from gatekeeper.repo.tree import Entry, Tree

OWN_FILE = "gatekeeper.toml"
SHARED_FILE = "pyproject.toml"
_INI_FILES = ("setup.cfg", "tox.ini")
# A file with another ending may be another program's: OPA Gatekeeper has gatekeeper.yaml.
_TOML_NAME = re.compile(r"(?i)(?:\.github/|\.config/|\.gatekeeper/)??([^/]+?)(?:/config)?(?:\.to?ml)+(?:\.txt)?\s*")
_TABLE_HEADER = re.compile(r"(?m)^[ \t]*\[([^\[\]\n]+)\]")
_MOST_PROBES = 100


def load(tree: Tree) -> Config:
    """The tree's settings: gatekeeper.toml, else pyproject.toml, else the defaults.

    Raises UsageError for settings that someone meant to apply and that would not: the defaults may be weaker.
    """
    if OWN_FILE in tree.entries:
        target = tree.resolve(OWN_FILE)
        if (data := tree.read(target)) is None:
            raise UsageError(f"{OWN_FILE} links to {target}, which is not a file in the repository; commit that file")
        return parse(data, target)
    shared = tree.read(tree.resolve(SHARED_FILE)) or b""
    # A broken pyproject.toml that says nothing of Gatekeeper is for ruff and pytest to report.
    text = decode(shared).replace("\0", "")
    is_named = any(map(_resembles_our_name, set(re.findall(r"[\w-]*(?i:gate|keep)[\w-]*", text))))
    config = parse(shared, SHARED_FILE) if is_named else Config()
    if config == Config():
        refuse_misplaced(tree)
    return config


def sources(tree: Tree) -> dict[str, Entry]:
    """Every file that `load` may consult, the likeliest first."""
    paths = (OWN_FILE, tree.resolve(OWN_FILE), *_misnamed_files(tree), SHARED_FILE, tree.resolve(SHARED_FILE))
    return {path: tree.entries[path] for path in (*paths, *_INI_FILES) if path in tree.entries}


def refuse_misplaced(tree: Tree) -> None:
    """Raise UsageError if the tree has settings in a file that is not read."""
    for path in _misnamed_files(tree):
        raise UsageError(f"{path!r} is not read as Gatekeeper's settings; rename it to {OWN_FILE}, or remove it")
    for path in _INI_FILES:
        for header in _TABLE_HEADER.findall(tree.text(path)):
            if _resembles_our_name(re.split(r"[.:]", re.sub(r"^\s*tools?[.:]", "", header))[0]):
                raise UsageError(f"{path}: [{header}] is not read; move these settings to {OWN_FILE}")


def parse(data: bytes, name: str) -> Config:
    table: object = (document := parse_toml(data, name))
    key = ""
    tools = document.get("tool")
    if name.endswith(SHARED_FILE) or (isinstance(tools, dict) and list(document) == ["tool"]):
        _refuse_misnamed_table(document, name)
        table, key = tools.get("gatekeeper", {}) if isinstance(tools, dict) else {}, "tool.gatekeeper"
    try:
        config = build(Config, table, key)
        _check(config)
    except UnknownKey as error:
        home = _only_table_with(error.name)
        advice = f"it belongs under [{'.'.join(filter(None, (key, home)))}]"
        raise UsageError(f"{name}: {UnknownKey(error.table, error.name, advice) if home else error}") from None
    except SchemaError as error:
        raise UsageError(f"{name}: {error}") from None
    return config


def _only_table_with(key: str) -> str:
    """Return the table that has this key, such as "human" for "reviewers". Empty if none has it, or several do."""
    tables = [name for name, table in vars(Config()).items() if key in getattr(table, "__dataclass_fields__", ())]
    return tables[0] if len(tables) == 1 else ""


def _resembles_our_name(name: str) -> bool:
    letters = re.sub(r"[^a-z0-9]", "", name.lower()).removeprefix("agent")
    return bool(difflib.get_close_matches(letters, ["gatekeeper"], cutoff=0.9))


def _misnamed_files(tree: Tree) -> list[str]:
    named = (_TOML_NAME.fullmatch(path) for path in tree.entries if path != OWN_FILE and path.count("/") < 2)
    return [found[0] for found in named if found and _resembles_our_name(found[1])]


def _refuse_misnamed_table(document: dict[str, object], name: str) -> None:
    for top, value in document.items():
        inner = value if isinstance(value, dict) and top.lower() in ("tool", "tools") else {}
        for table, last in ((top, top), *((f"{top}.{key}", key) for key in inner)):
            is_ours = _resembles_our_name(re.sub(r"(?i)^tools?\W", "", last))
            if is_ours and table != "tool.gatekeeper":
                raise UsageError(f"{name}: the table [{table}] is not read; name it [tool.gatekeeper]")


def _check(config: Config) -> None:
    for rule in config.severity:
        if rule not in rules.catalog():
            raise SchemaError(f"unknown rule '{rule}' under 'severity'; {suggest(rule, rules.catalog())}")
    for pattern in config.human.paths:
        if not globs.is_valid(pattern) or pattern.startswith(("/", "!")) or "\\" in pattern or not pattern.strip():
            raise SchemaError(
                f"'human.paths' must hold patterns from the project's folder, as in \"shop/auth/**\", not {pattern!r}"
            )
    folder = config.verifiers.folder
    if folder.startswith("/") or {"..", ".", ""} & set(folder.rstrip("/").split("/")):
        raise SchemaError(f"'verifiers.folder' must be a folder inside the project, as in \"checks\", not {folder!r}")
    if not 0 <= config.proof.min_changed_coverage <= 100:
        raise SchemaError("'proof.min_changed_coverage' must be a percentage from 0 to 100")
    _check_judge(config.judge)
    if config.proof.source_mutants < 0:
        raise SchemaError("'proof.source_mutants' must be 0 or more")


def _check_judge(judge: Judge) -> None:
    if judge.enabled and (judge.provider or judge.model or judge.url or judge.command or judge.probes):
        if not judge.provider:
            raise SchemaError('\'judge.provider\' is missing; set it to "anthropic", "openai" or "command"')
        if judge.provider == "command":
            if not (judge.command and judge.command[0].strip()) or "\0" in "".join(judge.command):
                raise SchemaError("'judge.command' must list a program and its arguments, as in [\"claude\"]")
        elif judge.command:
            raise SchemaError("'judge.command' needs provider = \"command\"")
        elif not (judge.model or "").strip():
            raise SchemaError("'judge.model' is missing; set it to the name of a model")
    if not 0 <= judge.probes <= _MOST_PROBES:
        raise SchemaError(f"'judge.probes' must be from 0 to {_MOST_PROBES}")
    if judge.url is not None and not re.fullmatch(r"https?://[^\s/@?#]+(/\S*)?", judge.url):
        raise SchemaError("'judge.url' must look like \"https://host/v1\", with no user name or password in it")
    if judge.request_characters < 2000:
        raise SchemaError("'judge.request_characters' must be 2000 or more")
