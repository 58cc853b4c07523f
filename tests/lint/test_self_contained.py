"""The linter finds a missing #include, even where a precompiled header could have hidden it."""

import pytest

from self_contained import SelfContained

COMMON = {"vector.h": "#pragma once\n#include <vector>\n",
          **{f"user{n}.h": '#include "vector.h"\nstd::vector<int> F();\n' for n in range(5)}}


@pytest.mark.parametrize("files, flawed", [
    ({}, []),
    ({"a.h": "std::vector<int> F();\n"}, ["a.h"]),
    ({"a.h": "std::vector<int> F();\n", "a.cc": '#include "a.h"\n#include "vector.h"\n'}, ["a.cc"]),
    ({"a.h": "std::vector<int> F();\n", "a.cc": '#include "vector.h"\n#include "a.h"\n'}, ["a.h"]),
    ({"a.cc": '#include "vector.h"\nint G() { return Neighbour(); }\n'}, ["a.cc"]),
], ids=["clean", "lone header", "header first", "header last", "source"])
def test_a_missing_include_is_found(tmp_path, files, flawed):
    files = COMMON | files
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    for _ in ("cold", "with its results remembered"):
        checker = SelfContained(tmp_path, files, [f"-I{tmp_path}"], tmp_path, tmp_path)
        assert [unit for unit in checker.units if not checker.check(unit)] == flawed
