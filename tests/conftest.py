import os

import pytest
import warm_mypy
from actions import github, runner  # noqa: F401
from hypothesis import settings
from projects import Repo

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def _git_template(tmp_path_factory):
    """Without git's sample hooks, which would be most of the files that a test writes and removes."""
    template = tmp_path_factory.mktemp("git-template")
    for name in ("hooks", "info"):
        (template / name).mkdir()
    return template


@pytest.fixture(scope="session", autouse=True)
def _shared_mypy_cache(tmp_path_factory):
    warm_mypy.folder = tmp_path_factory.mktemp("mypy")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path, _git_template):
    """Nothing of the developer's machine, or of the CI that runs these tests, reaches the gate under test."""
    for name in list(os.environ):
        if name.startswith(("GITHUB_", "INPUT_", "GATEKEEPER_", "GIT_", "RUNNER_", "CONDA_")) or name in (
            "VIRTUAL_ENV",
            "ACT",
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GATEKEEPER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # loading ours would slow every sample's pytest
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_TEMPLATE_DIR", str(_git_template))
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{who}_EMAIL", "test@example.invalid")


@pytest.fixture
def plugins(monkeypatch):
    """The sample's pytest loads the installed plugins: xdist, pytest-cov, pytest-django and Hypothesis."""
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "project")
