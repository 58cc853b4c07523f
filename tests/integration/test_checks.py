"""The project's own checks can fail."""

import sys
import unittest

import harness

sys.path += [str(harness.ROOT / "tools"), str(harness.ROOT / "tests")]
from modules import Modules  # noqa: E402
from run import count  # noqa: E402


class ChecksTest(unittest.TestCase):
    def test_a_module_is_held_to_what_it_may_use(self):
        modules = Modules((harness.ROOT / "build/modules.txt").read_text())
        for path, text, allowed in [
            ("core/state/store/a.cc", '#include "core/base/ids.h"', True),
            ("core/raft/a.cc", '#include "core/api/service.h"', False),
            ("gateway/a.proto", 'import "core/peer/peer.proto";', False),
            ("proxy/a.cc", "#include <grpcpp/channel.h>", False),
            ("core/io/a.cc", "#include <thread>", True),
            ("core/server/a.cc", "#include <thread>", False),
            ("core/state/mvcc/a.cc", "std::chrono::steady_clock::now()", False),
        ]:
            self.assertEqual(not list(modules.problems(path, text)), allowed, (path, text))

    def test_a_suite_that_crashed_or_ran_nothing_has_failed(self):
        self.assertEqual(count("5 passed, 0 failed\n", True), (5, 0))
        self.assertEqual(count("5 passed, 0 failed\n", False), (5, 1))
        self.assertEqual(count("Ran 0 tests in 0.0s\n", True), (0, 1))
        self.assertEqual(count("FAIL: a\nERROR: b\nRan 5 tests in 1s\n", False), (3, 2))
        self.assertEqual(count("1: [  PASSED  ] 4 tests.\n1: [  FAILED  ] 2 tests,", False), (4, 2))
        self.assertEqual(count("Segmentation fault\n", False), (0, 1))
