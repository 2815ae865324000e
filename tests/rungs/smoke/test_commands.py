"""Commands are really started."""

import pytest
from migration_samples import DJANGO, MODELS
from projects import append, swap
from smoke_samples import assert_says, findings, slow_except

CLI = "shop/cli.py"


def parser(*lines, before=""):
    body = "".join(
        f"    {line}\n" for line in (before, "parser = argparse.ArgumentParser()", *lines, "parser.parse_args()")
    )
    return f"import argparse\nimport os\nimport sys\n\n\ndef main():\n{body}"


def click_command(parameters, *decorators):
    lines = ("import functools", "import click", "@click.group()", "def main(): pass", "@main.command()", "@click.option('--dry-run')", *decorators)  # fmt: skip
    return "\n".join([*lines, f"def sell({parameters}): pass\n"])


OPTION = "parser.add_argument('-s')"
SCRIPT = "\nif __name__ == '__main__':\n    main()\n"
CASES = {
    "two options with one name": ("command: `shop --help` does not start: ArgumentError", {CLI: parser(OPTION, OPTION)}),
    "one more option": (None, {CLI: parser(OPTION)}),
    "a percent sign in a subcommand's help": ("does not start", {CLI: parser("parser.add_subparsers().add_parser('sell').add_argument('-r', help='5% off')")}),
    "a package that cannot be run": (None, {"shop/__init__.py": parser() + SCRIPT}),
    "the help of a Click subcommand": ("in the help of its subcommand `sell`", {CLI: click_command("dry_run, rate", "@click.option('--rate', type=type('Nameless', (click.ParamType,), {})())")}),
    "broken before": (None, {CLI: append("# more\n")}, {CLI: parser(OPTION, OPTION)}),
    "a parser in another module": ("`shop --help`", {"shop/options.py": parser(OPTION, OPTION)}, {CLI: "from shop.options import main\n", "shop/options.py": parser()}),
    "a script": ("`python tools/stock-take.py --help`", {"tools/stock-take.py": parser(OPTION, OPTION) + SCRIPT}),
    "a package's main module": ("`python -m shop --help`", {"shop/__main__.py": parser("parser.add_argument('-s', type=nothing)") + "main()\n"}),
    "it needs a variable first": ("not-checked", {CLI: parser(before="os.environ['SHOP_KEY']")}),
    "it refuses to run here": ("not-checked", {CLI: parser(before="sys.exit('install the printer first')")}),
    "an option that its function lacks": ("the options of the command `sell` do not fit sell()", {CLI: click_command("")}),
    "a parameter with no option": ("missing a required argument: 'count'", {CLI: click_command("dry_run, count")}),
    "Click passes its context": (None, {CLI: click_command("context, dry_run", "@click.pass_context")}),
    "another decorator passes more": (None, {CLI: click_command("shop, dry_run", "@(lambda f: functools.wraps(f)(lambda **options: f(1, **options)))")}),
}  # fmt: skip


@pytest.mark.parametrize("name", slow_except(CASES, "two options with one name", "an option that its function lacks", "Click passes its context"))  # fmt: skip
def test_a_command_must_start(repo, name):
    words, head, *base = CASES[name]
    assert_says(findings(repo, "commands", head, *base), words)


def test_a_program_that_reads_no_arguments_is_not_started(repo):
    assert findings(repo, "commands", {CLI: swap("[1]", "[2]")}) is None


@pytest.mark.slow
@pytest.mark.parametrize(("option", "words"), [("--verbosity", "`python manage.py lend --help`"), ("--days", None)])
def test_a_management_command_must_start(repo, option, words):
    command = f"""
        from django.core.management import BaseCommand

        class Command(BaseCommand):
            def add_arguments(self, parser):
                parser.add_argument({option!r})
    """
    assert_says(findings(repo, "commands", {"library/management/commands/lend.py": command}, None, DJANGO), words)


ORDERED = {MODELS: lambda text: text + "    class Meta:\n        ordering = ['title']\n"}
SYSTEM_CHECKS = {
    "an order by a missing field": ("system-check: Django's system check fails: library.Book: (models.E015)", ORDERED),
    "failed before": (None, {MODELS: append("LIMIT = 3\n")}, ORDERED),
    "silenced": (None, ORDERED, {"settings.py": append("SILENCED_SYSTEM_CHECKS = ['models.E015']\n")}),
}


@pytest.mark.parametrize("name", slow_except(SYSTEM_CHECKS, "an order by a missing field", "silenced"))
def test_a_django_site_must_pass_its_system_checks(repo, name):
    words, head, *base = SYSTEM_CHECKS[name]
    assert_says(findings(repo, "Django's system checks", head, *base or [None], DJANGO), words)


@pytest.mark.slow
def test_checks_that_one_obstacle_stops_share_a_warning(repo):
    base = {"settings.py": append("open('/no/such.ini')\n"), "gatekeeper.toml": "tests.enabled = false\n"}
    messages = [each.message for each in repo.propose(ORDERED, base, DJANGO).rung("smoke").findings]
    assert any(each.startswith("could not check Django migrations, Django's system checks: ") for each in messages)


@pytest.mark.parametrize("line", ["options.add_argument('--headless')", "@bot.command()\ndef ping(): pass"])
def test_a_browsers_options_and_a_bots_commands_are_no_command_line(repo, line):
    assert findings(repo, "commands", {"scrape.py": f"{line}\n{SCRIPT}"}) is None


@pytest.mark.slow
def test_commands_past_the_limit_are_named(repo):
    scripts = {f"tools/t{number:02}.py": parser() + SCRIPT for number in range(13)}
    assert_says(
        findings(repo, "commands", scripts), "not-checked: only 12 commands were started, and not `python tools/t12.py"
    )
