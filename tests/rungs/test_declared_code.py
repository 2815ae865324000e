"""Tests of code that is all declarations, which only a library reads. No line of it runs during the test."""

import pytest
from projects import append, rules, swap

VIEWS, OLD_TESTS = "shop/views.py", "tests/test_old.py"
IS_PERMANENT = "    assert response.status_code == 301\n"
SITE = {
    "gatekeeper.toml": "[mypy]\nenabled = false",
    "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = config\n",
    "manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line

        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config")
        execute_from_command_line(sys.argv)
    """,
    "config.py": "SECRET_KEY, INSTALLED_APPS, ROOT_URLCONF = 'x', ['shop'], 'shop.urls'\n",
    "shop/__init__.py": "",
    VIEWS: """
        from django.views.generic import RedirectView

        class Moved(RedirectView):
            url = "/catalogue/"

        class OldShop(Moved):
            permanent = True
    """,
    "shop/urls.py": """
        from django.urls import path
        from django.views.generic import RedirectView

        from shop.views import OldShop

        urlpatterns = [path("shop/", OldShop.as_view()), path("help/<int:page>/", RedirectView.as_view(url="/"))]
    """,
    OLD_TESTS: f"""\
def test_shop(client):
    response = client.get("/shop/")
    assert response is not None
    assert response.get("Location") == "/catalogue/"
{IS_PERMANENT}""",
}
MANY_DECLARATIONS = {
    VIEWS: swap("    permanent", "".join(f"    option_{n} = {n}\n" for n in range(20)) + "    permanent")
}


def proof_of(repo, assertion, base=None):
    test = f"def test_it(client):\n    assert {assertion}\n"
    return repo.propose({"tests/test_shop.py": test}, base or {}, SITE).rung("proof")


@pytest.mark.parametrize(
    ("assertion", "mutated"),
    [
        ("client.get('/shop/').status_code == 301", VIEWS),
        ("client.get('/help/2/').status_code == 302", "shop/urls.py"),  # the project has only the route
    ],
)
def test_a_test_that_reaches_a_view_by_url_is_proven(repo, plugins, assertion, mutated):
    proof = proof_of(repo, assertion)
    assert rules(proof) == []
    assert f"caught {mutated}:" in proof.notes[0]


@pytest.mark.slow
def test_a_404_is_proven_only_if_a_view_gave_it(repo, plugins):
    page = "from django.views.generic import ListView\n\nclass Page(ListView):\n    queryset, paginate_by = [], 1\n"
    urls = append("from shop.pages import Page\nurlpatterns.append(path('', Page.as_view()))\n")
    base = {"shop/pages.py": page, "shop/urls.py": urls}
    tests = "".join(
        f"def test_{name}(client):\n    assert client.get({url!r}).status_code == 404\n"
        for name, url in (("page", "/?page=9"), ("typo", "/nowhere/"))
    )
    proof = repo.propose({"tests/test_shop.py": tests}, base, SITE).rung("proof")
    assert [each.message.partition(" ")[0] for each in proof.findings] == ["tests/test_shop.py::test_typo"]


@pytest.mark.parametrize("assertion", ["client.get('/shop/').status_code >= 100", "client.get('/shop/') is not None"])
def test_one_that_accepts_any_answer_of_the_view_is_held(repo, plugins, assertion):
    assert rules(proof_of(repo, assertion)) == ["proof/unproven"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("assertion", "found"),
    [("OldShop() is not None", ["proof/unproven"]), ("len(OldShop.__name__) == 7", ["proof/out-of-budget"])],
)
def test_among_many_declarations_only_a_loose_test_is_held(repo, plugins, assertion, found):
    test = f"from shop.views import OldShop\n\n\ndef test_it():\n    assert {assertion}\n"
    assert rules(repo.propose({"tests/test_shop.py": test}, MANY_DECLARATIONS, SITE).rung("proof")) == found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "base", "found"),
    [
        (swap(IS_PERMANENT, ""), {}, ["integrity/test-weakened"]),
        (swap("== 301", "in (301, 302)"), {}, ["integrity/test-weakened"]),
        (swap("== 301", "in (301, 302)"), MANY_DECLARATIONS, ["integrity/not-compared"]),
        (swap("    assert response is not None\n", ""), MANY_DECLARATIONS, []),
        (swap("response.status_code == 301", "301 == response.status_code"), MANY_DECLARATIONS, []),
    ],
)
def test_a_dropped_assertion_on_a_view_is_held(repo, plugins, edit, base, found):
    assert rules(repo.propose({OLD_TESTS: edit}, base, SITE).rung("integrity")) == found


@pytest.mark.slow
def test_one_that_expects_any_exception_from_its_own_mistake_is_held(repo, plugins):
    test = """
        import pytest
        from shop.views import OldShop

        def test_it():
            with pytest.raises(Exception):
                OldShop("too", "many")
    """
    assert rules(repo.propose({"tests/test_shop.py": test}, MANY_DECLARATIONS, SITE).rung("proof")) == [
        "proof/unproven"
    ]


@pytest.mark.slow
def test_a_lone_test_of_declarations_gets_the_whole_budget(repo, plugins):
    test = "from shop.views import OldShop\n\n\ndef test_it():\n    assert len(OldShop.__name__) == 7\n"
    (warning,) = repo.propose({"tests/test_shop.py": test}, MANY_DECLARATIONS, SITE).rung("proof").findings
    assert "the first 20 bugs" in warning.message
