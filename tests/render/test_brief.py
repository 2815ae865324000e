"""The brief for a reviewer: what to read first, and what changes outside the code."""

from hypothesis import given
from hypothesis import strategies as st
from rendered import HOSTILE, structure

from gatekeeper.render import brief, markdown, text
from gatekeeper.report import Report, RungResult, Status
from gatekeeper.report.parts import Effect, Evidence, Part, PartKind, to_read

PAGE = markdown.Page("https://git.example.invalid/blob")


def report(*parts, effects=()):
    rungs = (RungResult("compile", Status.PASS, ""),)
    return Report("b" * 40, "a" * 40, rungs, changes=parts, effects=effects, has_evidence=True)


def part(name, evidence, size=1, **more):
    return Part("shop.py", name, 10, Evidence(evidence), PartKind.CODE, 12, size, **more)


def test_the_least_verified_part_comes_first_and_links_to_its_lines():
    given = report(part("well", "tested", 9), part("ran", "executed", 5), part("small", "not-run"), part("big", "not-run", 3))  # fmt: skip
    comment, terminal = markdown.render(given, PAGE), text.render(given)
    for shown in (comment, terminal):
        assert shown.index("big") < shown.index("small") < shown.index(" ran" if shown is terminal else "`ran`")
        assert "18 changed lines: 9 tested, 5 only executed, 4 not run" in shown
    assert f"/blob/{'a' * 40}/shop.py#L10-L12" in comment
    assert "well" not in terminal + comment.partition("<details>")[0]


def test_only_the_lines_that_did_not_run_count_against_a_part():
    parts = [part("long", "not-run", 50, size_that_ran=49), part("short", "not-run", 4)]
    assert brief.in_words(parts) == "54 changed lines: 49 only executed, 5 not run"
    assert [each.name for each in to_read(parts)] == ["short", "long"]


def test_a_large_change_shows_a_few_parts_and_folds_the_rest():
    comment = markdown.render(report(*(part(f"f{number}", "not-run") for number in range(300))), PAGE)
    assert (comment.partition("<details>")[0].count("shop.py#"), "294 more to read" in comment) == (6, True)


@given(st.lists(st.tuples(st.sampled_from(Evidence), st.integers(0, 5000)), min_size=1, max_size=8))
def test_the_bar_has_ten_squares_and_shows_each_kind_of_evidence(sizes):
    bar = brief.bar([part("f", evidence, size) for evidence, size in sizes])
    assert (len(bar), set(bar)) == (10, {brief.SQUARES[evidence] for evidence, _ in sizes})


@given(HOSTILE)
def test_names_from_a_pull_request_stay_text(hostile):
    def page(words):
        lacking = Part(f"a{words}", f"a{words}", 1, Evidence.NOT_RUN, why=f"{words}a")
        return markdown.render(report(lacking, effects=(Effect("route", "added", f"a{words}"),)), PAGE)

    shape, prose = structure(page(hostile))
    assert (shape, "@maria" in prose) == (structure(page("plain"))[0], False)


def test_a_line_ran_or_a_fault_was_caught_if_that_happened_in_any_shard():
    first = part("f", "executed", unrun=(11,), caught=("A",), missed=("B",)).graded()
    second = part("f", "executed", unrun=(12,), caught=("B",), missed=("A",)).graded()
    assert (Part.of_shards([first, second]).evidence, Part.of_shards([first, first]).evidence) == ("tested", "not-run")
