"""Which changed lines of a template were rendered, and whether a test would notice a fault there."""

import pytest
from projects import append, rules, swap

PAGE, TESTS = "cafe/templates/menu.html", "tests/test_menu.py"
JINJA = """
    from pathlib import Path

    import jinja2

    pages = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"))


    def menu(**values):
        return pages.get_template("menu.html").render(values)
"""
DJANGO = """
    from pathlib import Path

    from django.template import Context, Engine

    pages = Engine(dirs=[Path(__file__).parent / "templates"])


    def menu(**values):
        return pages.get_template("menu.html").render(Context(values))
"""
PROJECT = {
    "gatekeeper.toml": "lint.enabled = false\nmypy.enabled = false\nsmoke.enabled = false\n",
    "cafe/__init__.py": "",
    PAGE: "<h1>{{ name }}</h1>\n",
    TESTS: 'from cafe.pages import menu\n\n\ndef test_name():\n    assert "<h1>Tea</h1>" in menu(name="Tea")\n',
}
BRANCH = {PAGE: append("{% if note %}\n<p>{{ note }}</p>\n{% endif %}\n{# Prices come next. #}\n")}
CHECKS_THE_NOTE = '\n\ndef test_note():\n    assert "<p>Hot</p>" in menu(name="Tea", note="Hot")\n'
engines = pytest.mark.parametrize("engine", [JINJA, DJANGO], ids=["jinja", "django"])


def part_for(repo, engine, head):
    (part,) = repo.propose(head, {"cafe/pages.py": engine}, PROJECT).check().changes
    return part


@engines
def test_a_branch_that_no_test_renders_is_named(repo, engine):
    part = part_for(repo, engine, BRANCH)
    assert (part.path, part.evidence, part.unrun) == (PAGE, "not-run", (3,))


@engines
def test_a_branch_whose_text_a_test_checks_is_tested(repo, engine):
    assert part_for(repo, engine, {**BRANCH, TESTS: append(CHECKS_THE_NOTE)}).evidence == "tested"


def test_a_line_that_is_rendered_but_not_checked_is_only_executed(repo):
    assert part_for(repo, JINJA, {PAGE: swap("</h1>\n", "</h1>\n<p>{{ price }}</p>\n")}).evidence == "executed"


@pytest.mark.slow
def test_a_filter_that_no_test_needs_is_a_gap(repo):
    head = {PAGE: append("<p>{{ note|safe }}</p>\n"), TESTS: append(CHECKS_THE_NOTE)}
    assert part_for(repo, JINJA, head).why == "the tests still pass with line 2 as `<p>{{ note }}</p>`"


def test_a_template_that_nothing_loads_has_not_run(repo):
    assert part_for(repo, JINJA, {"cafe/templates/bill.html": "<p>{{ total }}</p>\n"}).evidence == "not-run"


SITE = """
    from flask import Flask, g, render_template

    app = Flask(__name__)


    @app.before_request
    def note_the_table():
        g.table = 7


    @app.get("/")
    def menu():
        return render_template("menu.html", name="Tea", notes=[])
"""
ASKS_FOR_THE_PAGE = (
    "from cafe.site import app\n\n\ndef test_{}():\n    assert app.test_client().get('/').status_code == 200\n"
)


@pytest.mark.slow
def test_a_mutant_that_breaks_every_request_does_not_prove_a_test_of_a_template(repo):
    base = {"cafe/site.py": SITE, TESTS: ASKS_FOR_THE_PAGE.format("menu")}
    loop = append("{% for note in notes %}\n<p>{{ note }}</p>\n{% endfor %}\n")
    result = repo.propose({PAGE: loop, "tests/test_notes.py": ASKS_FOR_THE_PAGE.format("notes")}, base, PROJECT).rung(
        "proof"
    )
    assert rules(result) == ["proof/only-general-faults"]


@pytest.mark.slow
def test_a_test_that_looks_up_one_key_of_a_response_is_proven(repo):
    route = '\n\n@app.get("/table")\ndef table():\n    return {"table": g.table}\n'
    test = '\n\ndef test_table():\n    assert app.test_client().get("/table").json["table"] == 7\n'
    base = {"cafe/site.py": SITE, TESTS: ASKS_FOR_THE_PAGE.format("menu")}
    result = repo.propose({"cafe/site.py": append(route), TESTS: append(test)}, base, PROJECT).rung("proof")
    assert (result.summary, '`return {"table": None}`' in result.notes[0]) == ("1 of 1 new test proven", True)
