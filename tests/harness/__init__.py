"""Runs real members and proxies for a test or a benchmark, and talks to them.

    def test_a_write_outlives_its_leader(make_cluster):
        cluster = make_cluster(3)
        proxy = cluster.proxy()
        proxy.put("k", "v")
        cluster.leader().kill()
        wait_for(lambda: proxy.get("k") == "v")

HOLDFAST_TEST_PROGRAM names the program under test. The default is build/holdfast.
"""

from .certificates import Authority, OpensslAuthority
from .cleanup import defer
from .cluster import Cluster
from .node import ApiError, Member, Node, Reply, b64, unb64
from .ports import HOST, free_port
from .process import Process
from .programs import ETCD, HOLDFAST, PROGRAM, ROOT, Program, environment, holdfast
from .waiting import TIMEOUT, wait_for

__all__ = [
    "ApiError", "Authority", "Cluster", "ETCD", "HOLDFAST", "HOST", "Member", "Node",
    "OpensslAuthority", "PROGRAM", "Process", "Program", "ROOT", "Reply", "TIMEOUT", "b64", "defer",
    "environment", "free_port", "holdfast", "unb64", "wait_for"]
