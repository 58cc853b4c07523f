"""Holdfast gives the answers that were recorded from etcd."""

import pytest

from conformance.run import CASES, replay


@pytest.mark.parametrize("proxied", [False, True], ids=["direct", "proxy"])
@pytest.mark.parametrize("file", sorted(CASES.glob("*.jsonl")), ids=lambda file: file.stem)
def test_file(make_cluster, file, proxied):
    cluster = make_cluster(1)
    result = replay(file, cluster.members[0], cluster.proxy() if proxied else None)
    assert result.passed and not result.problems, "\n".join(result.problems)


def test_a_wrong_answer_is_reported(make_cluster):
    member = make_cluster(1).members[0]
    member.put("a key that the cases", "do not expect")
    assert replay(CASES / "put_delete.jsonl", member).problems
