"""Which addresses count as disposable. Nothing here connects to any of them."""

import pytest

from gatekeeper.errors import UsageError
from gatekeeper.system.network.address import Endpoint, parse_ip
from gatekeeper.system.network.disposable import Disposable, docker_networks

HOSTED = {"GITHUB_ACTIONS": "true", "RUNNER_ENVIRONMENT": "github-hosted"}


def at(ip, port=5432):
    return Endpoint(parse_ip(ip), port)


@pytest.mark.parametrize(
    "typed",
    [
        "127.0.0.1:5432,[::1]:6379,/run/db/socket",
        " 127.0.0.1:5432 , [::1]:6379,\t/run/db/../db/socket, ",
        "localhost:5432\r\n[0:0:0:0:0:0:0:1]:6379\r\n/run/db/socket\r\n",
    ],
)
def test_only_what_is_named_is_disposable(typed):
    named = Disposable.of(typed)
    assert all(map(named.covers, [at("127.0.0.1"), at("::ffff:127.0.0.1"), at("::1", 6379), "/run/db/socket"]))
    assert not any(map(named.covers, [at("127.0.0.2"), at("127.0.0.1", 5433), at("192.0.2.1"), "/run/db/other"]))


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("localhost", "not an address"),
        ("5432", "not an address"),
        ("*:5432", "not an address"),
        ("a:1 b:2", "commas"),
        ("db:0", "from 1 to 65535"),
        ("db:70000", "from 1 to 65535"),
        ("/", "is a folder"),
        ("postgres://app:hunter2@db:5432/x", "a URL"),
    ],
)
def test_a_mistake_is_named(typed, cause):
    with pytest.raises(UsageError, match=cause) as error:
        Disposable.of(typed)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (HOSTED, True),
        (HOSTED | {"RUNNER_ENVIRONMENT": "self-hosted"}, False),
        (HOSTED | {"ACT": "true"}, False),
        ({"CI": "true"}, False),
    ],
)
def test_loopback_is_disposable_only_on_a_hosted_runner(monkeypatch, env, expected):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    assert Disposable.of("").covers(at("127.0.0.1")) == expected
    assert not Disposable.of("").covers("/var/run/docker.sock")


def test_a_runners_own_network_is_not_that_of_its_service_containers():
    routes = (
        "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT\n"
        "eth0 00000000 0100010A 0003 0 0 100 00000000 0 0 0\n"
        "eth0 0000010A 00000000 0001 0 0 100 00F0FFFF 0 0 0\n"
        "eth0 10813FA8 0100010A 0007 0 0 100 FFFFFFFF 0 0 0\n"
        "br-1f2e 000012AC 00000000 0001 0 0 0 0000FFFF 0 0 0\n"
    )
    assert [*map(str, docker_networks(routes, in_container=False))] == ["172.18.0.0/16"]
    assert [*map(str, docker_networks(routes, in_container=True))] == ["10.1.0.0/20", "172.18.0.0/16"]
