"""The fixtures and the rules that every test shares."""

import contextlib
import signal

import pytest

pytest.register_assert_rewrite("harness")  # So that its assertions show their values too.
from harness import Cluster  # noqa: E402
from harness.cleanup import kill_descendants, run_deferred  # noqa: E402

TIME_LIMIT = 900  # Seconds, for one test with its fixtures.


def pytest_addoption(parser):
    parser.addoption("--fuzz-seconds", type=int, default=0,
                     help="fuzz each target for this long, in place of the short seeded run")


@pytest.fixture
def make_cluster():
    """Makes clusters, with the arguments of harness.Cluster. They end with the test, which fails if
    one of their processes crashed. `made` lists them."""
    def make(*arguments, start=True, **options):
        cluster = stack.enter_context(Cluster(*arguments, start=False, **options))
        make.made.append(cluster)
        return cluster.start() if start else cluster

    make.made = []
    with contextlib.ExitStack() as stack:
        yield make
        crashes = [f"{process.name} crashed:\n{process.log()[-6000:]}"
                   for cluster in make.made for process in cluster.processes if process.crashed()]
        assert not crashes, "\n".join(crashes)


@pytest.fixture(autouse=True)
def deferred_calls(make_cluster):
    """It depends on make_cluster so that the deferred calls run while the clusters still do."""
    yield
    run_deferred()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """Limits a test's time, and ends whatever processes it leaves behind."""
    limit = TIME_LIMIT + item.config.getoption("fuzz_seconds")
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"it took more than {limit} s"))
    signal.alarm(limit)
    yield
    signal.alarm(0)
    kill_descendants()


def forbid_skipping(report):
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"Nothing may be skipped: {report.longrepr}"
        vars(report).pop("wasxfail", None)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    forbid_skipping((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    """Shows the servers' logs with a failure."""
    report = (yield).get_result()
    forbid_skipping(report)
    if report.failed and (make := item.funcargs.get("make_cluster")):
        report.sections += [(f"log of {process.name}", log[-3000:]) for cluster in make.made
                            for process in cluster.processes if (log := process.log())]


def pytest_terminal_summary(terminalreporter):
    """Prints what tests that passed gave to record_property(), such as the seeds that they drew."""
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{name}: {value}")


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    """Ends the output with the line that .ci/run adds up. A failed teardown fails its test."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput") and not config.option.collectonly:
        passed, failed, errors = ({report.nodeid for report in reporter.stats.get(outcome, [])}
                                  for outcome in ("passed", "failed", "error"))
        reporter.write_line(f"{len(passed - errors)} passed, {len(failed | errors)} failed")
