import pytest
from model_server import CHANGE, objection
from projects import SOURCE, rules, swap

from gatekeeper.errors import UsageError

RULE = "A tip is rounded down to the cent."
DOCS = {"README.md": f"# Cafe\n\n{RULE}\n", "docs/sharing.md": "Shares round up.\n", "docs/menu.md": "Soup daily.\n"}


def test_the_judge_gets_the_bases_readme_and_the_files_that_the_task_names(propose, server):
    repo = propose({**CHANGE, "README.md": "# Cafe\n"}, base=DOCS)
    repo.rung("judge", task="Follow `sharing.md`.")
    references = server.questions[0].partition("# Diff")[0]
    assert [text in references for text in (RULE, "Shares round up.", "Soup")] == [True, True, False]


@pytest.mark.parametrize(
    ("setting", "sent"),
    [
        ('references = ["./docs/*.md"]', ["Shares", "Soup"]),
        ('references = ["docs"]\nexclude = ["menu.md"]', ["Shares"]),
        ('exclude = ["README.md"]', []),
        ("references = []", []),
    ],
)
def test_the_settings_choose_the_references(propose, server, setting, sent):
    propose(more=setting, base=DOCS).rung("judge")
    assert [text for text in (RULE, "Shares", "Soup") if text in server.questions[0]] == sent


def test_a_reference_that_is_not_there_is_named(propose):
    with pytest.raises(UsageError, match=r"names SPEC\.md, which matches no file"):
        propose(more='references = ["SPEC.md"]').rung("judge")


def test_a_long_reference_is_cut_to_the_passages_about_the_change(propose, server):
    others = "".join(f"## Dish {number}\n\n{'It is served warm. ' * 30}\n\n" for number in range(200))
    readme = f"{others}## Tips\n\n{RULE}\n\n{others}"
    propose({SOURCE: swap("// 100", "// 10")}, base={"README.md": readme}).rung("judge")
    assert RULE in server.questions[0]
    assert "served warm" not in server.questions[0]


def test_code_that_contradicts_a_reference_fails(propose, server):
    server.answer = lambda _: objection(SOURCE, 4, "reference", f"The README says: {RULE}")
    result = propose({SOURCE: swap("total * rate // 100", "round(total * rate / 100)")}, base=DOCS).rung("judge")
    assert "- reference: " in server.requests[0]["messages"][0]["content"]
    assert (result.status, rules(result)) == ("fail", ["judge/objection"])


def test_the_instructions_for_agents_are_references_and_those_for_people_are_not(propose, server):
    propose(base={"AGENTS.md": "Money is in cents.\n", "CONTRIBUTING.md": "Sign your commits.\n"}).rung("judge")
    assert [text in server.questions[0] for text in ("in cents", "Sign your")] == [True, False]
