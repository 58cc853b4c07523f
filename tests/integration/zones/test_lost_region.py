"""The drill of docs/guides/lost-region.md, step by step."""

import json

import harness
from harness import wait_for


def findings(node, token):
    doctor = node.cli("--token", token, "doctor", "-o", "json", check=False)
    return {each["code"] for each in json.loads(doctor.stdout)["findings"]}


def test_a_learner_in_another_region_takes_over_with_tenants_and_tokens(make_cluster):
    cluster = make_cluster(3, member_flags=[[f"--zone=west-{zone}"] for zone in "abc"])
    voters = list(cluster.members)
    voter = voters[0]
    root = voter.cli("auth", "init").stdout.strip()
    shop = voter.cli("--token", root, "tenant", "add", "shop", "--prefix", "shop/").stdout.strip()

    # Prepare.
    learner = cluster.add("--zone=east-a", name="east1")
    add = ("--token", root, "member", "add", "east1", "--peer-urls", learner.peer_url, "--learner")
    learner.flags += wait_for(lambda: voter.cli(*add, check=False).stdout.split(), "the addition")
    learner.start().wait_ready()
    proxy = cluster.proxy("--zone=east-a", upstream=[learner])
    assert f"upstream is {learner.url}" in proxy.log()
    written = proxy.put("shop/k", "v", token=shop)
    assert proxy.get("shop/k", token=shop) == "v"
    assert learner.http("GET", "/v1/kv/shop/k?raw&max_stale=2s", token=shop).text == "v"

    # Watch the lag, and save backups there.
    lag = f'holdfast_learner_lag_seconds{{learner="{int(learner.member_id()):x}"}}'
    wait_for(lambda: voter.metric(lag) == 0 and learner.metric(lag) == 0, "no lag")
    assert "learner-behind" not in findings(voter, root)
    backup = cluster.folder / "backup.db"
    learner.cli("--token", root, "snapshot", "save", backup)
    assert str(written) in harness.holdfast("snapshot", "status", backup).stdout

    # The region is lost, and with it a write that the learner never got. A kill could make the
    # learner forget that its last entry is committed, and its stale reads would then lack it.
    assert learner.stop() == 0
    voter.put("shop/lost", "v", token=shop)
    wait_for(lambda: voter.metric(lag) >= 5, "the voters to see the lag")
    assert "learner-behind" in findings(voter, root)
    status = voter.cli("--token", root, "status").stdout
    assert any(line.startswith("east1") and "s)" in line for line in status.splitlines()), status
    cluster.kill(voters)
    learner.start()

    # Stale reads go on, even at a proxy that starts now.
    late_proxy = cluster.proxy("--zone=east-a", upstream=[learner], ready=False)
    for node in (learner, late_proxy):
        wait_for(lambda: node.http("GET", "/v1/kv/shop/k?raw&stale", token=shop).text == "v",
                 f"a stale read at {node.name}")
        past = node.http("GET", "/v1/kv/shop/k?raw&stale&revision=1ms", token=shop)
        assert past.text == "v"
    wait_for(lambda: late_proxy.http("GET", "/v1/kv/shop/k?max_stale=2s", token=shop).status == 503,
             "a bounded read to be refused")
    wait_for(lambda: "learner-behind" in findings(learner, root), "the learner to see its lag")
    learner.cli("--token", root, "snapshot", "save", cluster.folder / "last.db")

    # Take over.
    assert learner.stop() == 0
    harness.holdfast("recover", "--data-dir", learner.data_dir)
    learner.start().wait_ready()
    for node in (learner, proxy, late_proxy):
        assert wait_for(lambda: node.put("shop/new", "v", token=shop), "a write") > written
        assert node.get("shop/k", token=shop) == "v"
        assert node.get("shop/lost", token=shop) is None
        assert node.http("GET", "/v1/kv/other", token=shop).status == 403
        assert node.http("GET", "/v1/kv/shop/k").status == 401
    cluster.grow("--zone=east-b", token=root, name="east2")
    wait_for(lambda: learner.voters(token=root) == ["east1", "east2"], "a second voter")
