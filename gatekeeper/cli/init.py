"""The `gatekeeper init` command, which writes the workflows and the settings."""

from __future__ import annotations

import re
import sys
from pathlib import Path

import click

from gatekeeper.agent.adapters import ADAPTERS
from gatekeeper.agent.setup import add_agents_notes, add_hooks
from gatekeeper.audit import enforcement
from gatekeeper.cli import init_judge
from gatekeeper.core.text import decode, one_line, sanitize
from gatekeeper.errors import UsageError
from gatekeeper.github import workflows
from gatekeeper.github.existing_ci.choice import choose
from gatekeeper.github.existing_ci.placing import Place
from gatekeeper.github.status import context_of
from gatekeeper.github.workflow_text import UNPINNED
from gatekeeper.github.workflows import Workflows
from gatekeeper.render.origin import Origin
from gatekeeper.repo import settings_file
from gatekeeper.repo.change import project_of
from gatekeeper.repo.git import Git
from gatekeeper.repo.workflows.files import Files
from gatekeeper.report import MOST_SHARDS
from gatekeeper.rungs.context import Options, open_context
from gatekeeper.system import cancellation

_USES = re.compile(r"\./[\w./-]*|docker://[\w./:@-]+|[\w.-]+/[\w./-]+@[\w./-]+")
_EVERY_BRANCH = 'branches = ["**"]'
_REPORT_ONLY = "report_only = true"
_AUTO = 'mode = "auto"'
_USUAL_MODE = 'mode = "request"  # or "require", "off"'
_SETTINGS = """\
# Gatekeeper's settings. A pull request is judged by those on its base branch.

# Gate every pull request, not only those that have an agent's mark.
{branches}

# Comment, but never block: for a team's first week.
{report_only}

[human]
{mode}
# reviewers = ["octocat", "org/team"]  # default: CODEOWNERS, else the assignees
"""
_ONLY_CRASHES = """
[{rung}]
# {reason}
# So only code that will raise fails, and other new findings warn. "all" fails each of them.
block = "crashes"
"""
_ONLY_CRASHES_TABLES = re.compile(r'(\n\[(lint|mypy)\]\n(# .*\n){2}block = "crashes"\n)*(\n\[judge\]\n(.+\n){3})?\Z')


@click.command("init")
@click.option("--all-branches/--agents-only", default=None, help="Gate every pull request, or only agents'.")
@click.option("--report-only", is_flag=True, help="Comment, but never block.")
@click.option("--auto", is_flag=True, help="Ask for a person only where a change is not verified.")
@click.option(
    "--judge",
    metavar="PROVIDER:MODEL",
    help="Have a model review each change and test it with probes, as in anthropic:MODEL or openai:MODEL.",
)
@click.option("--audit/--no-audit", default=None, help="Also write a workflow for a weekly audit.")
@click.option(
    "--forks/--no-forks", default=True, help="Write the workflow that publishes the verdict for forks (default)."
)
@click.option("--shards", type=click.IntRange(1, MOST_SHARDS), default=1, help="Spread the tests over this many jobs.")
@click.option("--hook", is_flag=True, help="Run the gate whenever a coding agent is about to stop.")
@click.option(
    "--agent",
    "agents",
    type=click.Choice(ADAPTERS),
    multiple=True,
    help="Whose hook; may be repeated. Default: claude.",
)
@click.option("--agents-md", is_flag=True, help="Add a few lines on the gate to AGENTS.md.")
@click.option("--action", metavar="USES", help="Where the action is: OWNER/NAME@REF, or docker://IMAGE.")
@click.option(
    "--runner/--container",
    "on_runner",
    default=None,
    help="Run the gate on the runner, after the project's own steps, or in its container. Default: as the tests need.",
)
@click.option("--force", is_flag=True, help="Replace workflow files of the same names.")
def command(
    all_branches: bool | None,
    report_only: bool,
    auto: bool,
    judge: str | None,
    audit: bool | None,
    forks: bool,
    shards: int,
    hook: bool,
    agents: tuple[str, ...],
    agents_md: bool,
    action: str | None,
    on_runner: bool | None,
    force: bool,
) -> None:
    """Write the workflows and a short configuration.

    The gate's job starts from the job that runs your tests. In a monorepo, run this in each project's folder.
    """
    if action and not _USES.fullmatch(action):
        raise UsageError(f"--action must be OWNER/NAME@REF, docker://IMAGE or ./PATH, not {action!r}")
    if agents and not hook:
        raise UsageError("--agent says whose hook to add; pass --hook too")
    judge_table = init_judge.table_for(judge) if judge else ""
    git = Git.find(Path.cwd())
    root = git.root
    with open_context(Options(root, base="HEAD", project="", use_cache=False)) as whole_repository:
        files = Files(whole_repository.change.head)
        uses = workflows.for_the_container(action or _action_in_use(files) or Origin.installed().action)
        wanted = _wanted_place(on_runner, action, uses)
        choice = choose(files, project_of(Path.cwd(), root), git.default_branch, *wanted)
    project = choice.project
    all_branches = _offer(all_branches, "An agent can leave no mark. Gate every pull request, not only marked ones?")
    audit = _offer(audit, "Look for checks that have stopped working every week, and keep one issue about them?")

    has_judge = bool(judge) or init_judge.has_its_key(files.tree, project)
    planned = Workflows(uses, project, shards, forks, bool(audit), git.default_branch, choice.setup, has_judge)
    texts = planned.files()
    said = [*choice.said, "", *(_write(root, name, text, force) for name, text in texts.items())]
    said.append(_configure(root / project, {_EVERY_BRANCH: bool(all_branches), _REPORT_ONLY: report_only, _AUTO: auto}))
    said += [init_judge.add(root / project, judge_table)] if judge else []
    click.echo("\n".join(said))
    adapters = [ADAPTERS[name] for name in agents or ("claude",) if hook]
    for adapter in adapters:
        click.echo(add_hooks(git, project, adapter))
    if agents_md:
        click.echo(add_agents_notes(root / project))

    steps = [*choice.to_do, *(init_judge.next_steps(planned) if judge else ())]
    written = "".join(decode((root / name).read_bytes()) for name in texts if (root / name).is_file())
    if f"uses: {Origin().repository}" in written:
        steps.append(f"Replace {Origin().repository} in the workflows with Gatekeeper's repository.")
    if UNPINNED in written:
        steps.append("If you pin actions by commit and images by digest, pin the lines marked `unpinned` too.")
    when = "When you want it to block, remove `report_only`. Then in" if report_only else "In"
    steps += [
        "Commit these files to the default branch. Until then, `gatekeeper check` holds them as a change to the gate.",
        f"{when} the branch's ruleset, require the status check `{context_of(project)}`: the status, not the job.",
        "Require a code owner's review of /.github/, since a pull request can edit its own workflow.",
        *(adapter.last_step for adapter in adapters if adapter.last_step),
    ]
    click.echo("\nNext:\n" + "\n".join(f"  {number}. {step}" for number, step in enumerate(steps, 1)))
    offers = [
        (
            all_branches is None,
            f"--all-branches  gate every pull request ({_EVERY_BRANCH}): an agent can leave no mark",
        ),
        (not auto, "--auto          ask for a person only where a change is not verified; `replay` shows how often"),
        (not has_judge, "--judge P:MODEL a model that reviews each change, and tests its suspicions with probes"),
        (audit is None, "--audit         a weekly audit, with one tracking issue"),
        (not hook, "--hook          run the gate whenever an agent is about to stop; --agent NAME says which"),
        (not agents_md, "--agents-md     tell agents about the gate in AGENTS.md"),
    ]
    if open_offers := [f"  {text}" for is_open, text in offers if is_open]:
        click.echo("\nMore options of `gatekeeper init`:\n" + "\n".join(open_offers))
    click.echo("\n`gatekeeper doctor` shows whether each rung can reject a bad change in this project.")


def _action_in_use(files: Files) -> str:
    """Return the action that an earlier `init` wrote, so that running it again keeps the user's choice."""
    ours = (path for path in files.tree.files if path.startswith(workflows.main_file("").removesuffix(".yml")))
    found = (each for path in ours for each in re.findall(r"- id: gate\s+uses: (\S+)", files.tree.text(path)))
    return next((uses for uses in found if _USES.fullmatch(uses) and not uses.startswith(Origin().repository)), "")


def _wanted_place(on_runner: bool | None, action: str | None, uses: str) -> tuple[Place | None, str]:
    """Return the place that the options ask for, with the reason. None leaves the choice to `init`."""
    if workflows.is_an_image(uses):
        if on_runner:
            raise UsageError(f"--runner needs the action's repository, not {uses}; pass --action OWNER/NAME@REF")
        return Place.CONTAINER, "the action is an image"
    if on_runner is not None:
        return (Place.RUNNER, "you passed --runner") if on_runner else (Place.CONTAINER, "you passed --container")
    return (Place.RUNNER, "--action names the runner action") if action and action != uses else (None, "")


def _offer(chosen: bool | None, question: str) -> bool | None:
    """Ask at a terminal if no option was given. Elsewhere the answer stays None."""
    at_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()
    return click.confirm(question, default=True) if chosen is None and at_terminal else chosen


def _write(root: Path, name: str, text: str, force: bool) -> str:
    path = root / name
    exists = path.exists() or path.is_symlink()
    if path.is_file() and decode(path.read_bytes()).replace("\r\n", "\n") == text:
        return f"{name} is up to date"
    if exists and not force:
        return f"kept {name}, which already exists and differs; --force replaces it"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_text(text, encoding="utf-8")
    return f"{'replaced' if exists else 'wrote'} {name}"


def _configure(folder: Path, lines: dict[str, bool]) -> str:
    """The user's own settings are never rewritten. A file that is still as we wrote it gets the new choices."""

    def text(chosen: set[str]) -> str:
        branches, report_only = (line if line in chosen else f"# {line}" for line in (_EVERY_BRANCH, _REPORT_ONLY))
        return _SETTINGS.format(
            branches=branches, report_only=report_only, mode=_AUTO if _AUTO in chosen else _USUAL_MODE
        )

    own, shared = folder / settings_file.OWN_FILE, folder / settings_file.SHARED_FILE
    wanted = {line for line, chosen in lines.items() if chosen}
    present = decode(own.read_bytes()) if own.is_file() else ""
    already = set(lines) & set(present.splitlines())
    in_shared = shared.is_file() and re.search(r"(?m)^\s*\[+\s*tool\.gatekeeper\b", decode(shared.read_bytes()))
    if not (own.exists() or in_shared):
        reasons = _not_enforced(folder)
        tables = "".join(_ONLY_CRASHES.format(rung=rung, reason=reason) for rung, reason in reasons.items())
        said = [f'  {rung}.block = "crashes": {reason}' for rung, reason in reasons.items()]
        return "\n".join([_write(folder, settings_file.OWN_FILE, text(wanted) + tables, force=True), *said])
    tables = present.removeprefix(text(already))
    if tables != present and _ONLY_CRASHES_TABLES.match(tables):
        return _write(folder, settings_file.OWN_FILE, text(already | wanted) + tables, force=True)
    place = settings_file.OWN_FILE if own.exists() else f"[tool.gatekeeper] of {settings_file.SHARED_FILE}"
    where = {line: "under [human]" if line == _AUTO else "at the top" for line in sorted(wanted - already)}
    missing = " and ".join(f"`{line}` {where[line]}" for line in where)
    return f"kept the settings in {place}" + (f"; add {missing} yourself" if missing else "")


def _not_enforced(folder: Path) -> dict[str, str]:
    with open_context(Options(folder, base="HEAD")) as context, cancellation.within(cancellation.Scope()):
        return {rung: sanitize(one_line(reason)) for rung, reason in enforcement.not_enforced(context).items()}
