"""Holds the inputs of one run of the action, and opens the contexts that read or run the change."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gatekeeper import install
from gatekeeper.core.settings import Config
from gatekeeper.core.text import name_some
from gatekeeper.engine.ladder import not_run
from gatekeeper.errors import GateError, UsageError
from gatekeeper.github import checkout, confinement, project_python, runner
from gatekeeper.github.api import Api
from gatekeeper.github.checkout import Checkout
from gatekeeper.github.confinement import in_container
from gatekeeper.github.event import Event
from gatekeeper.github.inputs import Inputs
from gatekeeper.github.kept_folder import KeptFolder
from gatekeeper.github.project_python import SETUP_PYTHON_VARIABLES
from gatekeeper.github.saved_reports import SETUP
from gatekeeper.render import markdown, text
from gatekeeper.repo.change import Change
from gatekeeper.report import LADDER, Report, RungResult, Status
from gatekeeper.rungs.context import Context, Options, open_context
from gatekeeper.system.network.disposable import Disposable
from gatekeeper.trial import ignored_files

# These name places of the step's own user, which the unprivileged one cannot write to.
_OWN_PLACES = frozenset(
    {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "TEMP", "TMP"}
    | {"UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR", "PIP_CACHE_DIR", "RUNNER_TEMP"}
)


@dataclass(frozen=True)
class Job:
    event: Event
    inputs: Inputs
    scratch: Path
    search_paths: Mapping[str, str]  # the job's PATH and the like, where ours has been narrowed

    @cached_property
    def api(self) -> Api:
        return Api(self.event.api_url, self.event.repository, self.inputs.token)

    @cached_property
    def project(self) -> str:
        return checkout.locate(self.event, self.inputs.working_directory)[1]

    @cached_property
    def checkout(self) -> Checkout:
        return Checkout.open(self.event, self.inputs.working_directory, self.inputs.token, self.scratch)

    def reading(self, change: Change, settings: Config) -> contextlib.AbstractContextManager[Context]:
        """A context for work that runs none of the change's code."""
        return open_context(
            Options(
                change.root,
                change.base_sha,
                change.project,
                use_cache=False,
                judge_key=self.inputs.judge_api_key,
            ),
            change,
            lambda _: settings,
        )

    @contextlib.contextmanager
    def running(
        self, change: Change, settings: Config, require: tuple[str, ...] = (), claims: tuple[str, ...] = ()
    ) -> Iterator[Context]:
        """A context in which the project is installed, and its code is confined."""
        inputs, workspace = self.inputs, self.event.workspace
        install.system_packages(inputs.system_packages)
        python = project_python.already_installed(inputs.python, change) if inputs.install == "none" else sys.executable
        with contextlib.ExitStack() as stack:
            stack.callback(self.checkout.restore_owner)
            variables = {**self.search_paths, **confinement.browsers()}
            needs = confinement.Needs(python, variables, Disposable.of(inputs.disposable or "").sockets)
            user = stack.enter_context(confinement.confined(change.git, workspace, needs, runner.warn))
            leaked = in_container(workspace) and project_python.was_set_up()
            options = Options(
                change.root,
                change.base_sha,
                change.project,
                python=python,
                use_cache=False,
                disposable=inputs.disposable,
                shard=inputs.shard,
                require=require,
                claims=claims,
                user=user,
                judge_key=inputs.judge_api_key,  # it stays in this process
                withheld=frozenset((*(_OWN_PLACES if user else ()), *(SETUP_PYTHON_VARIABLES if leaked else ()))),
                variables=variables,
            )
            context = stack.enter_context(open_context(options, change, lambda _: settings))
            context.workspace.ignored = ignored_files.left_by_earlier_steps(self.checkout.git)
            if edited := self.checkout.edited_by_earlier_steps():
                runner.warn(f"an earlier step edited {name_some(edited)}, but the gate tests what is committed")
            checkout_is_closed = user and (in_container(workspace) or not user.can_enter(change.git.root))
            if user and checkout_is_closed:  # a link into it would lead nowhere
                work = context.workspace
                work.ignored = ignored_files.moved_out(work.ignored, change.git.root, work.folder("ignored"), user)
            kept = KeptFolder(self.event.find(inputs.cache), self.event.name == "push") if inputs.cache else None
            if inputs.install != "none" or (inputs.python_version and not inputs.python):
                wanted = inputs.python or inputs.python_version or project_python.from_setup_python()
                request = install.InstallRequest(inputs.install, wanted, inputs.install_env)
                # A fork can read the caches, so they get nothing that took a password to download.
                packages = None if inputs.install_env else kept
                stack.enter_context(install.installed(context, request, runner.log, packages))
            if kept:
                kept.lend_results(context.workspace)
            yield context
            if kept:
                kept.keep_results(context.workspace)

    def undecided(self, error: UsageError | GateError, head: str, rungs: tuple[str, ...] = LADDER) -> Report:
        """The report of a run that never reached its `rungs`."""
        setup = RungResult(SETUP, Status.ERROR, str(error), detail=getattr(error, "detail", ""))
        results = (setup, *(not_run(name, f"stopped at {SETUP}") for name in rungs))
        return Report("", head, results, self.project, self.inputs.shard)

    def markdown(self, report: Report, limit: int, *remarks: str) -> str:
        event = self.event
        return markdown.render(report, markdown.Page(f"{event.url}/blob", event.run_url, remarks, limit, event.origin))

    def tell_runner(self, report: Report, *remarks: str) -> None:
        """Write the log, the annotations, the summary and the outputs. None of them needs a token."""
        runner.log(text.render(report))
        runner.annotate(report)
        runner.summarise(self.markdown(report, runner.LARGEST_SUMMARY, *remarks))
        runner.output(verdict=report.verdict, checked="true", report=runner.save(report, self.event.workspace))
