"""A running cluster turns peer TLS on, one member at a time, as docs/guides/tls.md describes."""

import pytest

from harness import HOST, Authority, free_port, wait_for


def listed_urls(member):
    members = member.v3("cluster/member/list")["members"]
    return {each["name"]: each["peerURLs"] for each in members}


def restart(cluster, member):
    """The others must take writes meanwhile, and the member must come back with its own data."""
    identity = member.member_id()
    assert member.stop() == 0
    wait_for(lambda: cluster.others(member)[0].put("while away", member.name))
    member.start().wait_ready()
    assert member.member_id() == identity
    assert wait_for(lambda: member.get("while away")) == member.name


def give_certificate(authority, member):
    authority.issue(member.name, "member")
    member.flags += authority.port_flags(member.name, "peer-")


def use_url(member, url):
    member.peer_url = member.listen_peer_url = url


@pytest.mark.parametrize("way", ["same port", "member update first", "another port", "auto-TLS"])
def test_members_move_one_at_a_time(make_cluster, way):
    cluster = make_cluster(3)
    authority = Authority(cluster.folder / "certs")
    for member in cluster.members:
        if way == "auto-TLS":
            member.flags.append("--peer-auto-tls")
        else:
            give_certificate(authority, member)
        restart(cluster, member)
        member.wait_for_log("serve only to dial")

    ports = {member.name: free_port() if way == "another port" else member.peer_port
             for member in cluster.members}
    urls = {name: f"https://{HOST}:{port}" for name, port in ports.items()}
    for member in cluster.members:
        if way in ("member update first", "another port"):
            other, request = cluster.others(member)[0], {"ID": member.member_id(),
                                                         "peerURLs": [urls[member.name]]}
            wait_for(lambda: other.v3("cluster/member/update", request))
        use_url(member, urls[member.name])
        # As a template writes it: with the final URLs of all, though some have yet to move.
        member.flags.append("--initial-cluster=" + ",".join(map("=".join, urls.items())))
        restart(cluster, member)
        wait_for(lambda: listed_urls(member)[member.name] == [urls[member.name]])

    cluster.kill()
    cluster.start()
    assert listed_urls(cluster.members[0]) == {name: [url] for name, url in urls.items()}
    assert cluster.members[0].get("while away") == "m3"


def test_a_member_that_moved_before_the_others_could_dial_it_can_move_back(make_cluster):
    cluster = make_cluster(3)
    member = cluster.members[0]
    flags, plain = list(member.flags), member.peer_url
    member.stop()
    give_certificate(Authority(cluster.folder / "certs"), member)
    use_url(member, plain.replace("http:", "https:"))
    member.start()
    for other in cluster.others(member):
        other.wait_for_log("this member has no peer TLS settings")
    member.flags = flags
    use_url(member, plain)
    assert listed_urls(member.restart().wait_ready())["m1"] == [plain]
