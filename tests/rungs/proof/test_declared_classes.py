"""Tests of classes that are all declarations, which only a library uses. No line of them runs during the test."""

import pytest
from projects import rules

SITE = {
    "gatekeeper.toml": "[mypy]\nenabled = false",
    "manage.py": """
        import os, sys
        from django.core.management import execute_from_command_line

        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config")
        execute_from_command_line(sys.argv)
    """,
    "pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = config\n",
    "config.py": "SECRET_KEY, INSTALLED_APPS, ROOT_URLCONF = 'x', ['shop'], 'shop.urls'\n",
    "shop/__init__.py": "",
    "shop/views.py": """
        from django.views.generic import RedirectView

        class Moved(RedirectView):
            url = "/catalogue/"

        class OldShop(Moved):
            permanent = True
    """,
    "shop/urls.py": """
        from django.urls import path

        from shop.views import OldShop

        urlpatterns = [path("shop/", OldShop.as_view())]
    """,
    "tests/test_old.py": "def test_unknown(client):\n    assert client.get('/nowhere/').status_code == 404\n",
}


def proof_of(repo, assertion):
    test = f"def test_it(client):\n    response = client.get('/shop/')\n    assert {assertion}\n"
    return repo.propose({"tests/test_shop.py": test}, project=SITE).rung("proof")


@pytest.mark.parametrize("assertion", ["response.status_code == 301", "response.get('Location') == '/catalogue/'"])
def test_a_test_that_reaches_a_view_by_url_is_proven_by_its_declarations(repo, plugins, assertion):
    proof = proof_of(repo, assertion)
    assert rules(proof) == []
    assert "caught shop/views.py:" in proof.notes[0]


def test_one_that_accepts_any_answer_of_the_view_is_still_held(repo, plugins):
    assert rules(proof_of(repo, "response.status_code >= 100")) == ["proof/unproven"]
