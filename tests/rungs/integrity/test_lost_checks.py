"""Tests that are merged or renamed, and lose a check on the way."""

import pytest
from projects import rules

DAYS = dict(zip("abcdefghijklmnop", range(2, 18), strict=True))
RATES = f"""
    from dataclasses import dataclass

    DAYS = {DAYS}

    @dataclass
    class Rate:
        cents: int
        days: int

    def rate_for(zone):
        return Rate(ord(zone), DAYS[zone])
"""
OLD = """
    from cafe.rates import rate_for

    def test_near():
        assert rate_for("a").days == 2

    def test_far():
        assert rate_for("p").cents == 112
        assert rate_for("p").days == 17
"""


@pytest.mark.parametrize(
    ("of_the_far_zone", "found"),
    [("rate_for('p').cents == 112", ["integrity/test-lost"]), ("rate_for('p') == Rate(112, 17)", [])],
)
def test_a_merged_test_must_check_each_row_of_a_table_that_the_old_ones_did(repo, of_the_far_zone, found):
    merged = f"""
        from cafe.rates import Rate, rate_for

        def test_zones():
            assert rate_for("a") == Rate(97, 2)
            assert {of_the_far_zone}
    """
    repo.propose({"tests/test_rates.py": merged}, {"cafe/rates.py": RATES, "tests/test_rates.py": OLD})
    assert rules(repo.rung("integrity")) == found


PAGE = """
    from pathlib import Path

    def page(title, body):
        template = (Path(__file__).parent / "templates" / "post.html").read_text()
        return template.replace("{{ title }}", title).replace("{{ body }}", body)
"""


@pytest.mark.parametrize(
    ("instead", "found"),
    [("'{{' not in html", ["integrity/not-compared"]), ("'<p>First words</p>' in html", [])],
)
def test_mutants_cannot_clear_the_loss_of_a_text_that_a_template_shows(repo, instead, found):
    def test(last):
        return f"""
            from cafe.pages import page

            def test_post():
                html = page("Hello", "First words")
                assert "<h1>Hello</h1>" in html
                assert "</p>" in html
                assert {last}
        """

    template = {"cafe/templates/post.html": "<h1>{{ title }}</h1><p>{{ body }}</p>"}
    before = {"cafe/pages.py": PAGE, "tests/test_pages.py": test("'First words' in html"), **template}
    repo.propose({"tests/test_pages.py": test(instead)}, before)
    assert rules(repo.rung("integrity")) == found
