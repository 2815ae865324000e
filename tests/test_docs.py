import dataclasses
import re
from pathlib import Path

import pytest

from gatekeeper.core.settings import Config, Rung
from gatekeeper.report import LADDER

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md", ROOT / "CHANGELOG.md"]


def names(settings):
    return {field.name for field in dataclasses.fields(settings)}


def found(pattern, page, heading=""):
    section = (ROOT / "docs" / page).read_text(encoding="utf-8").partition(f"{heading}\n")[2].partition("\n## ")[0]
    return set(re.findall(pattern, section, re.MULTILINE))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def test_the_settings_and_their_pages_name_the_same_keys():
    row = r"^\| `([\w.]+)` \|"
    documented = found(row, "configuration.md", "## Keys")
    documented |= {f"judge.{key}" for key in found(row, "judge.md", "## Settings") - names(Rung)}
    documented |= {f"human.{key}" for key in found(r"^(\w+) = ", "human.md", "## Settings")}
    real = (names(Config) - set(LADDER)) | {f"RUNG.{key}" for key in names(Rung)}
    real |= {f"{rung}.{key}" for rung in LADDER for key in names(Config().rung(rung)) - names(Rung)}
    real = (real - {"sandbox"}) | {f"sandbox.{key}" for key in names(Config().sandbox)}
    assert documented == real


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_to_a_page_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(target))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\(docs/([\w-]+\.md)\)", prose(PAGES[0]))) == {page.name for page in ROOT.glob("docs/*.md")}
