"""Transient faults are retried, and a store that stays away stops the run."""

import itertools
from contextlib import suppress
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from benchmarks.s3_proxy import DROP, LOSE, SLOW_DOWN
from mmpipe.errors import RunError, StorageError
from mmpipe.storage.remote import Request
from mmpipe.summary.summary import Unfinished
from tests.job.runs import Recorder, rows, undisturbed


def test_every_request_may_fail_in_every_way(bucket, folder):
    faults = itertools.cycle([SLOW_DOWN, DROP, LOSE, None])
    bucket.inject(lambda method, path: next(faults))
    assert bucket.run().complete
    assert len(bucket.proxy.faults) > 90
    assert bucket.rows() == undisturbed(folder)
    assert not bucket.paths("out/_mmpipe/lease-*")


@pytest.mark.parametrize(
    "fault",
    [(400, "ThrottlingException"), (400, "XAmzContentSHA256Mismatch"), (509, "Bandwidth")],
    ids=str,
)
def test_throttling_is_retried_whatever_its_status(bucket, fault):
    faults, output = iter([fault]), bucket.output()
    bucket.inject(lambda method, path: next(faults, None))
    output.store.write(output.path("a"), b"written")
    assert bucket.proxy.faults == [fault]
    assert bucket.fs.cat_file(output.path("a")) == b"written"


def library_error(name, **attributes):
    return type(name, (Exception,), attributes)()


@pytest.mark.parametrize(
    ("error", "tries"),
    [
        (library_error("HttpError", code=429), 2),  # as gcsfs has them
        (library_error("HttpError", code=503), 2),
        (library_error("HttpError", code=401), 1),
        (library_error("HttpResponseError", response=SimpleNamespace(status_code=503)), 2),  # Azure
        (library_error("HttpResponseError", response=SimpleNamespace(status_code=403)), 1),
        (library_error("ServiceRequestError"), 2),
        (library_error("ServiceResponseError"), 2),
    ],
)
def test_the_transient_errors_of_other_clouds_are_retried(error, tries):
    call = Mock(side_effect=[error, None])
    with suppress(StorageError):
        Request("input.path", "read", "gs://bucket/a", "gs://bucket", {}).send(call)
    assert call.call_count == tries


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
        bucket.read()
    assert len(rows(bucket.folder / "out")) == 60
