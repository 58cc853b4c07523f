"""Lists that a member makes in many slices, and sends in parts."""

from bench import http_load

TENANTS = 1500


def test_long_lists_arrive_whole_at_a_member_and_through_a_proxy(make_cluster):
    cluster = make_cluster(1)
    member = cluster.leader()
    lease = member.v3("lease/grant", {"TTL": 600})["ID"]
    http_load.fill(member, "a-rather-long-name-for-a-folder/", 20_000, lease=lease)
    http_load.add_tenants(member, TENANTS)
    for node in (member, cluster.proxy()):
        found = node.v3("lease/timetolive", {"ID": lease, "keys": True})
        assert found["grantedTTL"] == "600"
        assert len(found["keys"]) == len(set(found["keys"])) == 20_000
        tenants = node.http("GET", "/v1/tenants").json["tenants"]
        assert [each["name"] for each in tenants] == sorted(f"t{n}" for n in range(TENANTS))
    assert member.metric("holdfast_tenants") == TENANTS
