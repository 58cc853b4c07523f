"""The base class of the tests that are written for unittest."""

import shutil
import signal
import tempfile
import unittest
from pathlib import Path

from .cluster import Cluster

PATIENCE = 60


class TestCase(unittest.TestCase):
    """Ends what a test started, and fails it if a server crashed. For a cluster that a whole class
    shares, call shared_cluster from setUpClass."""

    _shared = ()

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._clusters = []

    def cluster(self, *arguments, **options):
        self._clusters.append(Cluster(*arguments, **options))
        return self._clusters[-1]

    @classmethod
    def shared_cluster(cls, *arguments, **options):
        cluster = Cluster(*arguments, **options)
        cls._shared = (*cls._shared, cluster)
        cls.addClassCleanup(cluster.close)
        return cluster

    def scratch(self):
        """A folder that goes when the test ends."""
        folder = Path(tempfile.mkdtemp(prefix="holdfast-test-"))
        self.addCleanup(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _processes(self):
        return [process for cluster in (*self._shared, *self._clusters)
                for process in cluster.processes if process.process]

    def _check_for_crashes(self):
        fatal = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE)
        crashed = [each.name for each in self._processes() if each.process.poll() in fatal]
        self.assertEqual(crashed, [], "these crashed")

    def run(self, result=None):
        result = result or self.defaultTestResult()
        self.addCleanup(self._check_for_crashes)
        try:
            return super().run(result)
        finally:
            for cluster in self._clusters:
                cluster.close()
