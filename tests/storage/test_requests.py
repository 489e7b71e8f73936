"""Transient faults are retried, and a store that stays away stops the run."""

import itertools

import pytest

from benchmarks.s3_proxy import DROP, LOSE, SLOW_DOWN
from mmpipe.audit.summary import Unfinished
from mmpipe.errors import RunError
from tests.job.runs import Recorder, undisturbed


@pytest.mark.parametrize("fault", [SLOW_DOWN, DROP, LOSE])
def test_every_request_may_fail_once(bucket, folder, fault):
    faults = itertools.cycle([fault, None])
    bucket.inject(lambda method, path: next(faults))
    assert bucket.run().complete
    assert len(bucket.proxy.faults) > 30
    assert bucket.rows() == undisturbed(folder)
    assert not bucket.paths("out/_mmpipe/lease-*")


@pytest.mark.usefixtures("impatient")
def test_a_store_that_stays_away_stops_the_run_early(bucket):
    for number in range(20):
        bucket.put(f"in/{number}.jsonl", b'{"history": []}\n')

    def go_away(stage):
        if stage == "scanning":
            bucket.inject(lambda method, path: SLOW_DOWN)

    with pytest.raises(RunError, match=r"input\.path: cannot read s3:.*503.*stopped answering"):
        bucket.run(progress=Recorder(go_away))
    assert len({path for _, path in bucket.proxy.requests if "/in/" in path}) == 2


@pytest.mark.usefixtures("impatient")
def test_one_object_that_stays_away_fails_alone(bucket):
    bucket.inject(lambda method, path: SLOW_DOWN if "/in/a.jsonl" in path else None)
    with pytest.raises(Unfinished, match=r"a\.jsonl: HTTP 503"):
        bucket.run()
    assert len(bucket.rows()) == 60
