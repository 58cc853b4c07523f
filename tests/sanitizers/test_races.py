"""`./dev races`: the conformance cases on a program built with ThreadSanitizer, which aborts at the
first race. integration/test_io_threads.py runs beside them."""

import pytest

from conformance.run import CASES, replay

THREADS = ("--io-threads", "2")


@pytest.mark.parametrize("proxied", [False, True], ids=["direct", "proxy"])
@pytest.mark.parametrize("file", sorted(CASES.glob("*.jsonl")), ids=lambda file: file.stem)
def test_conformance(make_cluster, file, proxied):
    cluster = make_cluster(1, THREADS)
    result = replay(file, cluster.members[0], cluster.proxy(*THREADS) if proxied else None)
    assert result.passed and not result.problems, "\n".join(result.problems)
