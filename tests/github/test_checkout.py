"""What is fetched into a shallow, partial or sparse checkout of a private repository."""

import base64
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from actions import settings
from projects import BUG, SOURCE, append
from standin import REPOSITORY, TOKEN
from variations import slow

from gatekeeper.github.checkout import Checkout
from gatekeeper.github.event import Event
from gatekeeper.github.subject import Pull, Subject

SIGNED_IN = "basic " + base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()


@pytest.fixture
def private_remote(repo):
    """The repository over HTTP, for the token's holder only."""

    class Remote(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] != SIGNED_IN:
                return self.send_error(403)
            path, _, query = self.path.removeprefix(f"/{REPOSITORY}").partition("?")
            env = {"GIT_PROJECT_ROOT": str(repo.root), "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": f"/.git{path}"}
            env |= {"QUERY_STRING": query, "REQUEST_METHOD": self.command, "PATH": os.environ["PATH"]}
            env |= {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in self.headers.items()}
            env["CONTENT_TYPE"] = self.headers["Content-Type"] or ""
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            answer = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
            return self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

        do_POST = do_GET

    repo.git("config", "uploadpack.allowFilter", "true")
    with ThreadingHTTPServer(("127.0.0.1", 0), Remote) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def git(folder, *args):
    return subprocess.check_output(["git", *args], cwd=folder, text=True)


@pytest.mark.parametrize(
    ("left_out", "remote"), [("blob:none", "{}/acme/cafe"), slow("tree:0", "git@127.0.0.1:acme/cafe")]
)
def test_a_private_partial_and_sparse_clone(runner, repo, private_remote, monkeypatch, left_out, remote):
    monkeypatch.setenv("GIT_SSH_COMMAND", "false")
    repo.propose(BUG, settings(keep=["tests"]) | {"docs/menu.md": "Tea\n"})
    runner.open()
    workspace = runner.checkout(None, f"--filter={left_out}")
    git(workspace, "sparse-checkout", "set", "cafe")
    git(workspace, "remote", "set-url", "origin", remote.format(private_remote))
    step = runner.run(workspace=workspace, env={"GITHUB_SERVER_URL": private_remote})
    assert (step.code, [found["rule"] for found in step.rung("tests")["findings"]]) == (1, ["tests/failed"])


def prepared(runner, workspace, scratch):
    event = Event("pull_request", {}, REPOSITORY, "", "https://git.example.invalid", workspace, "", False)
    checkout, pull = Checkout.open(event, ".", TOKEN, scratch), Pull.of(runner.pull, REPOSITORY)
    subject = checkout.with_current_base(Subject(pull.head, pull.base, pull))
    change = checkout.change(subject)
    assert checkout.prepare(subject, change)
    return change


@pytest.mark.parametrize("ref", [None, "agent/work"])
def test_the_pull_requests_own_commits_are_fetched(runner, repo, tmp_path, ref):
    repo.propose(BUG)
    repo.commit({SOURCE: append("# more\n")})
    for path in ("before.txt", "after.txt"):
        repo.git("checkout", "-q", "main")
        repo.commit({path: ""})
        repo.git("checkout", "-q", "agent/work")
        if path == "before.txt":
            repo.git("merge", "-q", "--no-edit", "main")
    runner.open()
    change = prepared(runner, runner.checkout(ref), tmp_path)
    listed = change.git.text("rev-list", f"{change.base_sha}..{change.head_sha}").split()
    assert sorted(listed) == sorted([change.head_sha, *repo.git("rev-list", "main..HEAD").split()])


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_the_bases_files_in_git_lfs_are_fetched(runner, repo, tmp_path):
    repo.git("lfs", "install", "--local")
    repo.propose({"menu.bin": "coffee\n"}, {".gitattributes": "*.bin filter=lfs -text\n", "menu.bin": "tea\n"})
    runner.open()
    workspace = runner.checkout()
    git(workspace, "lfs", "install", "--local")
    change = prepared(runner, workspace, tmp_path)
    repo.root.rename(repo.root.with_name("gone"))
    assert change.git.text("cat-file", "--filters", f"{change.base_sha}:menu.bin") == "tea"


def test_a_test_merge_into_another_branch_is_not_used(runner, repo, tmp_path):
    main = repo.propose({"cafe/broken.py": "def (:\n"}).git("rev-parse", "main")
    lower = repo.git("rev-parse", "HEAD")
    repo.git("checkout", "-qb", "agent/stacked")
    head = repo.commit({"notes.txt": "a"})
    runner.open()
    stale = repo.git("commit-tree", "-p", lower, "-p", head, "-m", "Merge", f"{head}^{{tree}}")
    repo.git("update-ref", "refs/pull/7/merge", stale)
    change = prepared(runner, runner.checkout(), tmp_path)
    assert (change.base_sha, change.touched) == (main, {"cafe/broken.py", "notes.txt"})


def test_a_test_merge_is_used_though_the_base_branch_has_moved_on(runner, repo, tmp_path):
    main = repo.propose(BUG).git("rev-parse", "main")
    runner.open()
    repo.git("checkout", "-q", "main")
    for name in "ab":
        repo.commit({name: ""})
    change = prepared(runner, runner.checkout(), tmp_path)
    assert (change.base_sha, change.head_sha) == (main, repo.git("rev-parse", "refs/pull/7/merge"))
