"""What a change does to the outside."""

import pytest
from projects import SOURCE, TESTS, append, swap

NO_TESTS = {
    "gatekeeper.toml": "lint.enabled = false\nmypy.enabled = false\nsmoke.enabled = false\ntests.enabled = false\n"
}
APPLICATION = """
    from flask import Blueprint, Flask

    app = Flask(__name__)
    api = Blueprint("api", __name__)


    @api.get("/tips")
    def tips():
        return "15"


    app.register_blueprint(api, url_prefix="/v1")
"""
COMMAND = """
    import click


    @click.command()
    @click.option("--rate")
    def pay(rate):
        print(rate)
"""


def effects(report, kind):
    return [(each.how, each.name) for each in report.effects if each.kind == kind]


@pytest.mark.parametrize(
    ("base", "head", "kind", "expected"),
    [
        ({"cafe/web.py": APPLICATION}, {"cafe/web.py": swap("api.get", "api.post")}, "route", [("removed", "GET /tips"), ("added", "POST /tips")]),
        ({"cafe/web.py": APPLICATION}, {"cafe/web.py": swap('"15"', '"20"')}, "route", []),
        ({"cafe/cli.py": COMMAND}, {"cafe/cli.py": swap("--rate", "--percent")}, "command", [("removed", "pay --rate"), ("added", "pay --percent")]),
        ({}, {"cafe/keys.py": 'import os\n\nKEY = os.environ["TILL_KEY"]\nHOST = os.environ.get("TILL_HOST")\n'}, "required variable", [("added", "TILL_KEY")]),
        ({}, {"cafe/migrations/0002_tip.sql": "alter table bill add tip int;\n"}, "migration", [("added", "cafe/migrations/0002_tip.sql")]),
        ({"requirements.txt": "click>=8\n"}, {"requirements.txt": "click>=8.1\nflask\n"}, "dependency", [("changed", "click>=8 to click>=8.1"), ("added", "flask")]),
        ({".python-version": "3.11\n"}, {".python-version": "3.12\n"}, "Python version", [("removed", "3.11"), ("added", "3.12")]),
        ({}, {SOURCE: swap("guests: int", "guests: int = 2")}, "public API", [("changed", "cafe.bill.share")]),
        ({}, {SOURCE: append("\n\ndef _round(total):\n    return total\n")}, "public API", []),
    ],
)  # fmt: skip
def test_an_effect_is_read_from_the_source(repo, base, head, kind, expected):
    assert effects(repo.propose(head, {**NO_TESTS, **base}).check(), kind) == expected


def test_the_running_application_knows_a_routes_whole_path(repo):
    test = '\n\ndef test_app():\n    from cafe.web import app\n\n    assert app.name == "cafe.web"\n'
    base = {
        "cafe/web.py": APPLICATION,
        TESTS: append(test),
        "gatekeeper.toml": "lint.enabled = false\nmypy.enabled = false\n",
    }
    report = repo.propose({"cafe/web.py": swap("/v1", "/v2")}, base).check()
    assert effects(report, "route") == [("removed", "GET /v1/tips"), ("added", "GET /v2/tips")]
