import pytest

from gatekeeper.repo.layout import Layout
from gatekeeper.repo.tree import Tree

A_TEST = b"def test_it():\n    pass\n"
FILES = {
    "shop/__init__.py": b"",
    "shop/t_test.py": b"def t_value(): ...\n",
    "shop/tests.py": b"from django.test import TestCase\nclass A(TestCase): ...\n",
    "shop/sum_test.py": A_TEST,
    "shop/testing.py": b"class Runner: ...\n",
    "shop/testutils.py": b"def assert_close(a, b): ...\n",
    "tests/data.json": b"",
    "acceptance/test_all.py": A_TEST,
    "acceptance/sample.csv": b"",
}


def layout(more=None, overrides=()):
    return Layout(Tree(None, {}).overlay(FILES | (more or {})), "verifiers", overrides)


@pytest.mark.parametrize(
    ("path", "by_default", "with_testpaths"),
    [
        ("shop/t_test.py", False, False),
        ("shop/testing.py", False, False),
        ("shop/sum_test.py", True, False),
        ("shop/tests.py", True, True),
        ("tests/data.json", True, True),
        ("acceptance/sample.csv", False, True),
    ],
)
def test_what_is_a_test(path, by_default, with_testpaths):
    configured = layout({"pytest.ini": b"[pytest]\ntestpaths = acceptance\n"})
    assert (layout().is_test(path), configured.is_test(path)) == (by_default, with_testpaths)


def test_a_setting_overrides_either_way():
    chosen = layout(overrides=("shop/t_*.py", "!tests"))
    assert (chosen.is_test("shop/t_test.py"), chosen.is_test("tests/data.json")) == (True, False)


def test_a_shipped_module_is_a_test_helper_only_if_it_asserts():
    assert (layout().is_check("shop/testing.py"), layout().is_check("shop/testutils.py")) == (False, True)


@pytest.mark.parametrize(
    ("path", "expected"), [("shop/a/b.txt", True), ("shopping/list.txt", False), ("shop.txt", False)]
)
def test_a_path_that_only_starts_like_a_package_is_not_in_it(path, expected):
    assert layout().is_in_package(path) == expected
