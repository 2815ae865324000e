import ast
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from gatekeeper.cli.explain import command
from gatekeeper.errors import UsageError
from gatekeeper.rules import catalog

ROOT = Path(__file__).parents[2]


def explain(*args):
    return CliRunner().invoke(command, args, catch_exceptions=False).output


def test_every_rule_is_explained_in_one_shape():
    for name, rule in catalog().items():
        assert all(text.strip() for text in (rule.what, rule.why, rule.example, rule.clear))
        assert bool(rule.undecided) == bool(rule.not_checked)
        since = f", since {rule.undecided.meaning}" if rule.undecided else ""
        labels = re.findall(r"^\S.*", explain(name), re.MULTILINE)
        assert labels == [
            f"{name} (default severity: {rule.severity}{since})",
            "What:",
            "Why:",
            "Example:",
            "How to clear it:",
        ]


def test_no_name_or_a_group_lists_rules():
    assert [line.split()[0] for line in explain().splitlines()] == list(catalog())
    assert {line.partition("/")[0] for line in explain("judge").splitlines()} == {"judge"}


def test_a_misspelt_rule_gets_a_suggestion():
    with pytest.raises(UsageError, match="did you mean 'judge/objection'"):
        explain("judge/objektion")


def test_the_source_and_the_catalogue_name_the_same_rules():
    groups = "|".join({name.partition("/")[0] for name in catalog()})
    nodes = (node for path in (ROOT / "gatekeeper").rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes())))
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    assert {text for text in texts if re.fullmatch(rf"({groups})/[a-z]+(-[a-z]+)*", text)} <= set(catalog())
    # A module may name several rules of its group by their second halves.
    assert [name for name in catalog() if not texts & {name, name.partition("/")[2]}] == []
