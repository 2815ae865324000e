"""Which assertions an edit of a test leaves with no successor."""

import ast
from types import SimpleNamespace

import pytest

from gatekeeper.syntax.dropped_assertions import loss


def function(body, helper="pass"):
    node = ast.parse(f"def test_it(): {body}").body[0]
    statements = [part for root in (node, ast.parse(helper)) for part in ast.walk(root) if isinstance(part, ast.stmt)]
    return SimpleNamespace(node=node, statements=statements, support=[ast.parse(helper)])


def lost(was, now, *new_tests):
    found = loss(function(was), now, [*map(function, new_tests)])
    return [ast.unparse(each) for each in found.gone if found.is_plain]


@pytest.mark.parametrize(
    ("kept", "gone", "instead"),
    [
        ("assert r.status == 200", "assert 'cost' not in r.json()", "pass"),
        ("assert r.json()['name'] == 'Bolt'", "assert r.json()['cost'] == 3", "pass"),
        ("pass", "assert r.status == 403", "assert r.status in (201, 403)"),
        ("pass", "self.assertEqual(r.names, ['Bolt'])", "self.assertIsNotNone(r.names)"),
        ("pass", "assert form.is_valid()", "assert len(form.errors) >= 0"),
        ("r = get(1); assert r.status == 200; r = get(2)", "assert r.status == 200", "pass"),
        ("r = get(1); assert r.status == 200; r = get(2)", "assert r.status == 404", "pass"),
    ],
)
def test_an_assertion_that_is_deleted_or_loosened_is_dropped(kept, gone, instead):
    assert lost(f"{kept}; {gone}", function(f"{kept}; {instead}")) == [gone]


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("assert items == [1, 2]; assert len(items) == 2", "assert items == [1, 2]"),
        ("assert r is not None; assert r.status == 200", "assert r.status == 200"),
        ("assert r.a == 1; assert r.b == 2", "assert (r.a, r.b) == (1, 2)"),
        ("self.assertEqual(r.ok, True)", "assert r.ok"),
        ("self.assertLessEqual(x, 3)", "assert x <= 3"),
        ("assert r.status == 200", "assert response.status == 200"),
        ("assert True; assert x == 1", "assert x == 1"),
    ],
)
def test_one_that_is_restyled_or_says_nothing_more_is_not(was, now):
    assert lost(was, function(now)) == []


def test_one_that_moved_to_a_helper_or_a_new_test_is_not():
    was = "assert r.a == 1; assert r.b == 2"
    assert lost(was, function("assert r.a == 1; check(r)", helper="def check(answer): assert answer.b == 2")) == []
    assert lost(was, function("assert r.a == 1"), "assert answer.b == 2") == []
    assert lost(was, function("assert r.a == 1"), "assert answer.c == 3") == ["assert r.b == 2"]


@pytest.mark.parametrize(
    ("was", "now", "may_matter"),
    [
        ("assert r.ok; assert r.context['cl'].count == 1", "assert r.ok", True),
        ("assert r.status == 403", "assert r.status in (201, 403)", True),
        ("r = post({'public': 1}); assert not r.public", "r = post({'public': 1}); assert r.title == 'a'", True),
        ("assert 'id' in body; assert body['id'] == 1", "assert body['id'] == 1", False),
        ("assert len(r.data) == 2; assert [*r.data] == ['a', 'b']", "assert [*r.data] == ['a', 'b']", False),
        ("assert r.status == 200; assertContains(r, 'a')", "assertContains(r, 'a')", False),
        ("assert Form(1).ok; assert not Form(0).ok", "assert Form(1).ok", True),
        ("assert r.public == 1", "assert r == Note(1)", False),
        ("assert r.public == 1", "assert r == expected", False),
        ("assert r.public == 1", "assert r.owner == self.ann", True),
        ("assert r.public == 1", "expected = {'public': 1}; assert vars(r) == expected", False),
    ],
)
def test_a_lost_assertion_may_matter_if_it_alone_spoke_of_something(was, now, may_matter):
    assert bool(loss(function(was), function(now), []).that_may_matter(declared={"id", "public"})) == may_matter


def test_the_inputs_of_a_test_that_is_gone_are_among_its_lost_words():
    was, merged = "assert post({'password': 'x'}) == 422", "assert post({'name': 'x'}) == 422"
    assert loss(function(was), None, [function(merged)]).words == {"password"}


@pytest.mark.parametrize(
    ("was", "now", "is_lost"),
    [
        ("self.assertContains(r, 'First words')", "self.assertEqual(r.status_code, 200)", True),
        ("self.assertContains(r, 'Hello by ann')", "self.assertContains(r, 'Hello')", True),
        ("self.assertContains(r, 'Hello')", "self.assertTemplateUsed(r, 'list.html')", True),
        ("self.assertRedirects(r, '/login/')", "self.assertEqual(r.status_code, 302)", True),
        ("assert b'First words' in r.data", "assert r.status_code == 200", True),
        ("assert b'First words' in r.data", "assert 'First words' in r.text", False),
        ("self.assertContains(r, 'Hello')", "self.assertContains(r, '<h1>Hello</h1>')", False),
        ("self.assertContains(r, 'Hello')", "self.assertContains(r, self.post.title)", False),
        ("self.assertRedirects(r, '/login/')", "self.assertRedirects(r, reverse('sign-in'))", False),
        ("assert out == 'a-b'", "assert out.split('-') == ['a', 'b']", False),
        ("assert greet('Ann') == 'Hi Ann'", "assert greet('Bob') == 'Hi Bob'", False),
        ("name = 'Ann'; assert greet(name) == 'Hi Ann'", "name = 'Bob'; assert greet(name) == 'Hi Bob'", False),
        ("self.assertEqual(r.size, 2, 'it has grown')", "assert r.size == 2", False),
    ],
)
def test_an_expected_text_is_lost_whatever_takes_its_place_unless_that_may_be_the_same_text(was, now, is_lost):
    assert bool(loss(function(was), function(now), []).that_may_matter(declared=set())) == is_lost


@pytest.mark.parametrize(("listed", "may_matter"), [("r.json() == {'id': 1}", False), ("r.json()['tags'] == []", True)])
def test_only_an_equality_with_the_whole_value_shows_that_a_key_is_absent(listed, may_matter):
    was = function("body = r.json(); assert 'password' not in body")
    assert bool(loss(was, function(f"assert {listed}"), []).that_may_matter(declared={"password"})) == may_matter


@pytest.mark.parametrize(("get", "body"), [("r = get()", "r.json()"), ("body = get().json()", "body")])
def test_an_equality_with_a_later_value_of_the_variable_does_not_show_that(get, body):
    was = function(f"{get}; assert 'password' not in {body}; {get}")
    now = function(f"{get}; {get}; assert {body} == {{'detail': 'taken'}}")
    assert loss(was, now, []).that_may_matter(declared={"password"})
