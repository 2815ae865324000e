"""Templates are really compiled, by Jinja and by Django."""

import pytest
from migration_samples import DJANGO
from projects import append, swap
from smoke_samples import SHOP, assert_says, findings, slow_except

APP, PAGE = "shop/web.py", "shop/templates/page.html"
FLASK = {
    APP: """
        from flask import Flask, render_template

        def create_app():
            app = Flask(__name__)

            @app.get("/items")
            def items():
                return render_template("page.html")

            return app
    """,
    PAGE: "<a href=\"{{ url_for('items') }}\">{{ url_for('static', filename='a.css') }}</a>\n",
}
ONLY_JINJA = {
    APP: "import jinja2\n\ndef page():\n    return jinja2.Environment(loader=jinja2.PackageLoader('shop')).get_template('page.html')\n",
    PAGE: "{{ name }}\n",
}
ONLY_WHEN_DEBUGGING = swap("    return app", "    if app.debug:\n        app.add_url_rule('/x', endpoint='toolbar')\n    return app")  # fmt: skip
JINJA_CASES = {
    "a view is renamed": ("broken-template: the template cannot be rendered: there is no route items", {APP: swap("def items", "def all_items")}),
    "renamed in both": (None, {APP: swap("def items", "def all_items"), PAGE: swap("'items'", "'all_items'")}),
    "a route gains an argument": ("no route items with these arguments", {APP: swap('"/items"', '"/items/<shelf>"')}),
    "a view names a missing template": ("no template list.html", {APP: swap("page.html", "list.html")}),
    "an unclosed tag": ("Unexpected end of template", {PAGE: append("{% if sale %}\n")}),
    "an unknown filter in a branch": ("no filter named money", {PAGE: append("{% if sale %}{{ 1 | money }}{% endif %}\n")}),
    "a missing template": ("no template footer.html", {PAGE: append("{% include 'footer.html' %}\n")}),
    "a template that may be missing": (None, {PAGE: append("{% include 'footer.html' ignore missing %}\n")}),
    "a route under a setting": ("not-checked", {APP: ONLY_WHEN_DEBUGGING, PAGE: append("{{ url_for('toolbar') }}\n")}),
    "broken before": (None, {PAGE: append("{{ 1 }}\n")}, {PAGE: "{% if sale %}\n"}),
    "an application that does not load": ("only the syntax", {PAGE: append("{{ 1 }}\n")}, {APP: append("open('/no/such.ini')\n")}),
    "an engine that is made late": ("Unexpected end of template", {PAGE: "{% for a in b %}\n"}, ONLY_JINJA),
    "its filters are not known": (None, {PAGE: "{{ 1 | money }}{% cache %}\n"}, ONLY_JINJA),
}  # fmt: skip


@pytest.mark.parametrize("name", slow_except(JINJA_CASES, "a view is renamed", "renamed in both"))
def test_a_jinja_template_must_compile_and_name_what_exists(repo, name):
    words, head, *base = JINJA_CASES[name]
    assert_says(findings(repo, "templates", head, *base or [None], SHOP | FLASK), words)


BOOKS = "library/templates/books.html"
SITE = DJANGO | {
    "settings.py": DJANGO["settings.py"] + "ROOT_URLCONF = 'urls'\nTEMPLATES = [{'BACKEND': 'django.template.backends.django.DjangoTemplates', 'APP_DIRS': True}]\n",
    "urls.py": "from django.urls import include, path\nurlpatterns = [path('', include(([path('', print, name='books')], 'library')))]\n",
    BOOKS: "{% url 'library:books' %}\n",
}  # fmt: skip
DJANGO_CASES = {
    "a route is renamed": ("no route library:books", {"urls.py": swap("'books'", "'shelf'")}),
    "the namespace is left out": ("broken-template", {BOOKS: append("{% if a %}{% url 'books' %}{% endif %}\n")}),
    "a library is not loaded": ("Invalid block tag on line 2: 'static'", {BOOKS: append("{% static 'a.css' %}\n")}),
    "a route gains an argument": (
        "takes other arguments: page",
        {"urls.py": swap("path('', print", "path('<int:page>', print")},
    ),
    "and is given it": (
        None,
        {
            "urls.py": swap("path('', print", "path('<int:page>', print"),
            BOOKS: "{% url 'library:books' 1 %}{% url 'library:books' page=1 %}\n",
        },
    ),
    "a view names a missing template": (
        "no template shelf.html",
        {
            "library/views.py": "from django.shortcuts import render\ndef view(request):\n    return render(request, 'shelf.html')\n"
        },
    ),
    "a missing parent": ("no template base.html", {BOOKS: "{% extends 'base.html' %}\n"}),
    "a route that may be missing": (None, {BOOKS: append("{% url 'help' as link %}{% url name %}\n")}),
}


@pytest.mark.parametrize("name", slow_except(DJANGO_CASES, "a route is renamed", "a route that may be missing"))
def test_a_django_template_must_compile_and_name_what_exists(repo, name):
    words, head = DJANGO_CASES[name]
    assert_says(findings(repo, "templates", head, None, SITE), words)


def test_an_edit_that_no_template_depends_on_costs_nothing(repo):
    assert findings(repo, "templates", {"shop/price.py": swap("20", "21")}, FLASK) is None
