import pytest
from model_server import CHANGE, KEY, OTHERS_OFF, ModelServer
from probing_model import Model

from gatekeeper.core.settings import JUDGE_KEY_VARIABLE
from gatekeeper.probes import runner as probe_runner
from gatekeeper.rungs.judge import transport


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv(JUDGE_KEY_VARIABLE, KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(transport, "FIRST_WAIT", 0)
    with ModelServer() as running:
        yield running


@pytest.fixture
def propose(repo, server):
    def make(head=CHANGE, more="", provider="openai", base=None, url=server.url):
        settings = f'{OTHERS_OFF}[judge]\nprovider = "{provider}"\nmodel = "m1"\nurl = "{url}"\n{more}\n'
        return repo.propose(head, {"gatekeeper.toml": settings, **(base or {})})

    return make


@pytest.fixture
def model(server, monkeypatch):
    monkeypatch.setattr(probe_runner, "ROUNDS", 1)  # tests/probes covers the repeats
    server.answer = Model()
    return server.answer
