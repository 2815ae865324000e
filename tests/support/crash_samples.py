"""Functions that checkers complain of. Running each one shows whether it raises."""

LIB = """
from dataclasses import dataclass
from typing import Any, dataclass_transform

globals().update(made_late=1)


def tip(total: int, rate: int = 1, *, up: bool = False) -> int:
    return total * rate


def by_place(a: int, /) -> int:
    return a


@dataclass
class Bill:
    total: int


def find(n: int) -> Bill | None:
    return Bill(n)


@dataclass_transform(kw_only_default=True)
class Model:
    def __init__(self, **values: Any) -> None: ...


class Settings(Model):
    token: str  # as with pydantic-settings, it comes from the environment
"""
HEADER = """\
import json
import os
import sys
from typing import TYPE_CHECKING, Any

from cafe import lib
from cafe.lib import Bill, Settings, by_place, find, tip

count = 0
"""
EVERY_TYPE_CHECKER = "mypy ty pyrefly pyright basedpyright"
# The body of a function, and the tools that must fail it. With none, it does not raise.
SAMPLES = {
    "undefined": ("return totl", f"ruff {EVERY_TYPE_CHECKER}"),
    "used_early": ("print(x); x = 1", f"ruff {EVERY_TYPE_CHECKER}"),
    "global_forgotten": ("count += 1", "ruff ty pyrefly pyright basedpyright"),
    "error_swallowed_elsewhere": ("try: return totl\nexcept KeyError: pass", f"ruff {EVERY_TYPE_CHECKER}"),
    "too_few": ("return tip()", EVERY_TYPE_CHECKER),
    "too_many": ("return tip(1, 2, 3)", EVERY_TYPE_CHECKER),
    "unknown_keyword": ("return tip(\n    1,\n    down=True,\n)", EVERY_TYPE_CHECKER),
    "given_twice": ("return tip(1, total=2)", EVERY_TYPE_CHECKER),
    "positional_only": ("return by_place(a=1)", EVERY_TYPE_CHECKER),
    "constructor": ("return Bill(1, colour=2)", EVERY_TYPE_CHECKER),
    "own_attribute": ("return lib.gone", EVERY_TYPE_CHECKER),
    "library_attribute": ("return json.parse('1')", EVERY_TYPE_CHECKER),
    "imported_name": ("from cafe.lib import gone; return gone", EVERY_TYPE_CHECKER),
    "own_module": ("import cafe.gone", EVERY_TYPE_CHECKER),
    "relative_module": ("from .lost import x; return x", EVERY_TYPE_CHECKER),
    "percent_count": ("return '%s %s' % (1,)", "ruff mypy"),
    "percent_key": ("return '%(a)s' % {'b': 1}", "ruff mypy"),
    "percent_letter": ("return '%y' % 1", "ruff mypy"),
    "percent_type": ("return '%d' % 'a'", "mypy"),
    "format_count": ("return '{} {}'.format(1)", "ruff mypy"),
    "format_brace": ("return '{'.format(1)", "ruff mypy"),
    "format_mixed": ("return '{} {1}'.format(1, 2)", "ruff mypy"),
    "not_implemented": ("raise NotImplemented", "ruff"),
    "unused": ("import colorsys; x = 1", ""),
    "maybe_none": ("return find(1).total", ""),
    "argument_type": ("return tip(1.5)", ""),
    "narrower_than_declared": ("x: object = eval('str()'); return x.upper()", ""),
    "format_extra": ("return '{}'.format(1, 2)", ""),
    "quoted_annotation": ("def inner(a: 'Later') -> None: ...", ""),
    "local_annotation": ("a: Later = 1; return a", ""),
    "only_for_types": ("if TYPE_CHECKING: from cafe.lib import Absent", ""),
    "attribute_set": ("lib.extra = 1", ""),
    "attribute_made_late": ("return lib.made_late", ""),
    "not_in_the_stub": ("return os.sys", ""),
    "when_frozen": ("return sys._MEIPASS if getattr(sys, 'frozen', False) else 1", ""),
    "on_windows": ("if os.name == 'nt': os.startfile('a')", ""),
    "optional_dependency": ("try: import not_installed\nexcept ImportError: pass", ""),
    "optional_name": ("try: from json import absent\nexcept ImportError: pass", ""),
    "python_2": ("try: return unicode\nexcept NameError: pass", ""),
    "possibly_unbound": ("if os.sep: x = 1\nreturn x", ""),
    "settings_from_the_environment": ("return Settings()", ""),
}


def module():
    """The source, and the sample that each of its lines belongs to."""
    lines = [(line, None) for line in HEADER.splitlines()]
    for name, (body, _) in SAMPLES.items():
        lines += [(f"def {name}() -> Any:", name), *((f"    {line}", name) for line in body.splitlines())]
    return "".join(f"{line}\n" for line, _ in lines), [None, *(name for _, name in lines)]


def failed_by(tool, repo, **options):
    """The samples that `tool` fails under block = "crashes", and those that it should."""
    source, names = module()
    settings = {"gatekeeper.toml": 'lint.block = "crashes"\nmypy.block = "crashes"\n', "cafe/lib.py": LIB}
    repo.propose({"cafe/samples.py": source}, settings | {"pyproject.toml": f"[tool.{tool}]\n" * (tool != "ruff")})
    result = repo.rung("lint" if tool == "ruff" else "mypy", **options)
    assert [found.rule for found in result.findings if found.severity == "warn"] == [f"{result.name}/non-blocking"]
    failed = {names[found.line] for found in result.findings if found.severity == "fail"}
    return failed, {name for name, (_, tools) in SAMPLES.items() if tool in tools.split()}
