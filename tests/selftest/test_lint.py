"""The project's own linters can fail."""

import pytest

from harness import PROGRAM
from modules import Modules, crowded_folders


@pytest.mark.parametrize("path, text, allowed", [
    ("core/state/store/a.cc", '#include "core/base/ids.h"', True),
    ("core/raft/a.cc", '#include "core/api/service.h"', False),
    ("gateway/a.proto", 'import "core/peer/peer.proto";', False),
    ("core/io/a.cc", "#include <thread>", True),
    ("core/server/a.cc", "#include <thread>", False),
    ("core/state/mvcc/a.cc", "std::chrono::steady_clock::now()", False),
])
def test_a_module_is_held_to_what_it_may_use(path, text, allowed):
    modules = Modules(PROGRAM.with_name("modules.txt").read_text())
    assert (not list(modules.problems(path, text))) == allowed


def test_sizes_are_limited():
    modules = Modules("core/small TRUE\ncore/large TRUE core/small\n")
    texts = {"core/small/a.cc": "\n" * 3500, "core/large/a.cc": "\n" * 3000,
             "core/large/b/a.h": "\n" * 501, "tests/a.cc": "\n" * 9000}
    assert [problem.split(":")[0] for problem in modules.oversized(texts)] == ["core/large"]
    paths = [f"{folder}/{number}" for folder, count in (("a", 25), ("a/b", 26))
             for number in range(count)]
    assert [problem.split(":")[0] for problem in crowded_folders(paths)] == ["a/b"]
