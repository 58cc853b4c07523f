"""The fixtures that every Python test shares."""

import contextlib

import pytest

from harness import Cluster

open_clusters = []


@contextlib.contextmanager
def cluster_factory():
    made = []

    def make(*arguments, start=True, **options):
        cluster = Cluster(*arguments, start=False, **options)
        made.append(cluster)
        open_clusters.append(cluster)
        return cluster.start() if start else cluster

    with contextlib.ExitStack() as stack:
        yield make
        for cluster in made:
            open_clusters.remove(cluster)
            stack.enter_context(cluster)
        crashes = [f"{process.name} crashed:\n{process.log()[-3000:]}"
                   for cluster in made for process in cluster.processes if process.crashed()]
        assert not crashes, "\n".join(crashes)


@pytest.fixture
def make_cluster():
    """Makes clusters, with the arguments of harness.Cluster. They end with the test, which fails if
    one of their processes crashed."""
    with cluster_factory() as make:
        yield make


@pytest.fixture(scope="module")
def make_shared_cluster():
    """The same, for a module-scoped fixture."""
    with cluster_factory() as make:
        yield make


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """Shows the servers' logs with a failure."""
    report = (yield).get_result()
    if report.failed:
        report.sections += [(f"log of {process.name}", process.log()[-3000:])
                            for cluster in open_clusters for process in cluster.processes]
