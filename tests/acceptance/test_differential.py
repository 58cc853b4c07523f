"""A short run of tests/differential, and proof that it notices a difference."""

import pytest

from differential import v2, v3
from differential.engine import Trial

SHRINK_SECONDS = 200


@pytest.mark.parametrize("api, seed", [*(("v3", seed) for seed in range(1, 7)),
                                       *(("v2", seed) for seed in range(1, 5))])
def test_the_answers_are_etcds(api, seed):
    trial = Trial({"v3": v3, "v2": v2}[api], proxied=seed % 2 == 1)
    difference = trial.run(seed, 400, SHRINK_SECONDS)
    assert difference is None, str(difference)


def test_a_server_with_another_limit_is_caught_and_the_sequence_is_shrunk():
    trial = Trial(v3, holdfast_flags=("--max-txn-ops=2",))
    difference = trial.run(2, 400, SHRINK_SECONDS)
    assert [step["do"] for step in difference.steps] == ["Txn"]
    assert "too many operations" in difference.ours["answer"]["message"]


def test_shrinking_keeps_the_steps_that_a_difference_needs():
    def step(method, **request):
        return {"do": method, "request": request, "via": "json"}

    # The row "A sort target with a limit and no order" takes three keys to show.
    needed = [step("Put", key="a", value="2"), step("Put", key="b", value="2"),
              step("Put", key="c", value="1"),
              step("Range", key="a", range_end="d", limit=1, sort_target="VALUE")]
    trial = Trial(v3)
    difference = trial.play([step("Put", key="x"), *needed[:2], step("LeaseLeases"),
                             *needed[2:], step("Put", key="y")])
    assert trial.shrink(difference, SHRINK_SECONDS).steps == needed
