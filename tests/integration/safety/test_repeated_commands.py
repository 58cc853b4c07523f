"""A flag or a command that is given twice leaves nothing open, and loses no secret."""

import json

import pytest

from harness import HOST, free_port, holdfast

ADD_SHOP = ("tenant", "add", "shop", "--prefix", "shop/")


def test_a_listen_flag_given_twice_opens_only_the_last_address(make_cluster):
    member = make_cluster(0).add()
    overridden = member.port
    member.port = free_port()
    member.flags.append(f"--listen-client-urls=http://{HOST}:{member.port}")
    member.start().wait_ready()
    member.port = overridden
    with pytest.raises(ConnectionRefusedError):
        member.put("k", "v")


def test_endpoints_given_twice_add_up(make_cluster):
    member = make_cluster().members[0]
    holdfast("--endpoints", member.url, "--endpoints", f"{HOST}:{free_port()}", "--timeout=30s",
             "--dial-timeout=30s", "put", "k", "v")
    assert member.get("k") == "v"


def test_adding_a_tenant_again_prints_a_token_that_works_beside_the_first(make_cluster):
    member = make_cluster().members[0]
    root = ("--token", member.cli("auth", "init").stdout.strip())
    first, second = (member.cli(*root, *ADD_SHOP).stdout.strip() for _ in range(2))
    third = json.loads(member.cli(*root, *ADD_SHOP, "--token-ttl=1h", "-o", "json").stdout)
    assert not third.get("created")
    assert len({first, second, third["token"]}) == 3
    for token in (first, second, third["token"]):
        assert member.http("PUT", "/v1/kv/shop/k", "v", token=token).status in (200, 201)
        assert member.http("PUT", "/v1/kv/other", "v", token=token).status == 403
    assert member.cli(*root, "token", "list", "shop").stdout.count("never") == 2


def test_auth_init_again_gives_root_a_further_token_and_others_nothing(make_cluster):
    member = make_cluster().members[0]
    first = member.cli("auth", "init").stdout.strip()
    second = member.cli("--token", first, "auth", "init").stdout.strip()
    shop = member.cli("--token", second, *ADD_SHOP).stdout.strip()
    member.cli("--token", first, "tenant", "show", "shop")
    for credentials in ((), ("--token", shop)):
        refused = member.cli(*credentials, "auth", "init", check=False)
        assert refused.returncode != 0 and refused.stdout == ""
