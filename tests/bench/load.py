"""Loads a cluster of Holdfast or of etcd with `holdfast bench`."""

import json
import signal
import subprocess

import harness

TIMEOUT = 600  # Seconds, for etcd to start on a large directory or to load one.


class Failure(Exception):
    """A measurement that cannot be believed."""


def run(*command, env=None):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                            env=harness.environment(**(env or {})), timeout=TIMEOUT, check=False)
    if result.returncode != 0:
        raise Failure(f"{command[0]} exited {result.returncode}: {result.stderr[-2000:]}")
    return result.stdout


class Generator:
    """One `holdfast bench`, in the background."""

    def __init__(self, command, env):
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                        text=True, env=harness.environment(**env))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def wait_until_measuring(self):
        line = ""
        for line in self.process.stderr:
            if line.startswith("measuring"):
                return
        raise Failure(f"holdfast bench ended early: {line}")

    def stop(self):
        """Ends the load, and returns the report with whatever errors it has."""
        self.process.send_signal(signal.SIGINT)
        return self.report()

    def report(self):
        output, remarks = self.process.communicate(timeout=TIMEOUT)
        if not output:
            raise Failure(f"holdfast bench failed: {remarks[-2000:]}")
        return json.loads(output)


def etcdctl(node, *arguments):
    tls = node.authority.client_flags("root") if node.authority else []
    # It stands in for a client on another machine, so it yields the processor.
    return run("nice", "-n19", "etcdctl", f"--endpoints={node.url}", "--command-timeout=10m", *tls,
               *arguments)


def generator(cluster, node, workload, env=None, launcher=(), **flags):
    """Starts `holdfast bench`. Each keyword is a flag, with dashes for its underscores."""
    flags = {"dataset": "suite", "max_written": "1TiB", "command_timeout": "5m",
             "pids": ",".join(str(each.process.pid) for each in cluster.running_nodes()), **flags}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    tls = cluster.authority.client_flags("shop") if cluster.authority else []
    return Generator([*launcher, harness.PROGRAM, "bench", workload, "--output=json",
                      f"--endpoints={node.url}", *tls, *words], env or {})


def bench(cluster, node, workload, **flags):
    """Runs `holdfast bench` to its end, and returns a report that has no error."""
    try:
        return _bench_once(cluster, node, workload, **flags)
    except Failure as failure:
        if not cluster.program.is_etcd:
            raise
        # Under load etcd may change its leader and fail some calls. Holdfast may not.
        print(f"once more, after this: {failure}", flush=True)
        node = node if node in cluster.proxies else cluster.leader()
        return _bench_once(cluster, node, workload, **flags)


def _bench_once(cluster, node, workload, **flags):
    with generator(cluster, node, workload, **flags) as running:
        report = running.report()
    if report.get("errors") or report.get("ended_early"):
        raise Failure(f"{workload} on {cluster.program.name}: {report}")
    return report
