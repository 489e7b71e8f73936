"""The lease, which is the lock on object storage."""

import json
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from benchmarks.s3_proxy import CONFLICT, LOSE
from mmpipe.errors import LockedError, RunError
from mmpipe.storage import lock
from tests.job.runs import Command, wait_for

HOLD = """
import pickle, sys, time
with pickle.loads(open(sys.argv[1], "rb").read()).locked():
    print("holding", flush=True)
    time.sleep(1000)
"""


def test_a_lease_holds_while_its_process_lives(bucket, folder):
    (folder / "output").write_bytes(pickle.dumps(bucket.output()))
    with Command(folder / "log", "-c", HOLD, folder / "output") as holder:
        wait_for(lambda: "holding" in holder.said())
        with pytest.raises(LockedError, match=f"process {holder.pid} on "):
            bucket.run()
    with (output := bucket.output()).locked():
        output.check_locked()
    assert not bucket.paths("out/_mmpipe/lease-*") + bucket.paths("out/_mmpipe/run-*/*")


def test_a_lease_from_another_machine_lapses(bucket):
    stranger = lock.Holder.this_process().model_copy(update={"machine": "far", "host": "far"})
    bucket.put("out/_mmpipe/lease-7", stranger.model_dump_json().encode())
    with pytest.raises(LockedError, match=r"on far.*lapses"):
        bucket.run()
    stranger.renewed -= lock.LEASE_SECONDS + 1
    bucket.put("out/_mmpipe/lease-7", stranger.model_dump_json().encode())
    with (output := bucket.output()).locked():
        output.check_locked()


def test_a_lease_is_renewed_and_a_run_that_loses_it_can_publish_nothing(bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.6)
    with (first := bucket.output()).locked():
        [path], began = bucket.paths("out/_mmpipe/lease-*"), time.time()
        wait_for(lambda: json.loads(bucket.fs.cat_file(path))["renewed"] > began)
        bucket.put("out/_mmpipe/lease-2", b"left by a run that took over, and died")
        with bucket.output().locked(), pytest.raises(RunError, match="taken over"):
            first.publish("_SUCCESS", b"")
    assert not bucket.paths("out/_SUCCESS")


def test_of_many_takers_one_gets_the_lease(bucket):
    def take(stack):
        with suppress(LockedError):
            stack.enter_context(bucket.output().locked())
            return True
        return False

    with ExitStack() as stack, ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(take, [stack] * 6)) == 1


def writes_a_lease(method, path):
    return method == "PUT" and "/lease-" in path


def rival():
    return lock.Holder.this_process().model_dump_json().encode()


@pytest.mark.parametrize("fault", [LOSE, CONFLICT, (501, "NotImplemented")])
def test_the_lease_is_taken_after_a_fault_in_writing_it(bucket, fault):
    faults = iter([fault])
    bucket.inject(lambda *request: next(faults, None) if writes_a_lease(*request) else None)
    with bucket.output().locked():
        assert bucket.proxy.faults == [fault]
        with pytest.raises(LockedError), bucket.output().locked():
            pass
    assert not bucket.paths("out/_mmpipe/lease-*")


@pytest.mark.parametrize(("lease", "fault"), [("lease-1", CONFLICT), ("lease-5", None)])
def test_a_rival_that_writes_at_the_same_moment_keeps_its_lease(bucket, lease, fault):
    theirs, faults = rival(), [fault]

    def race(method, path):
        if writes_a_lease(method, path):
            if faults:
                return faults.pop() or race(method, path)
            bucket.put(f"out/_mmpipe/{lease}", theirs)
        return None

    bucket.inject(race)
    with pytest.raises(LockedError), bucket.output().locked():
        pass
    assert list(map(bucket.fs.cat_file, bucket.paths("out/_mmpipe/lease-*"))) == [theirs]
