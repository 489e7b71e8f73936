"""Where `workers: auto` does its work."""

import os
from dataclasses import replace

import pytest

from mmpipe.config.sections import ClusterConfig
from mmpipe.executor import workers
from mmpipe.executor.work import Work
from mmpipe.executor.workers import CLUSTER_SECONDS, Workers
from mmpipe.storage.inputs import Shard
from tests.job.runs import SHARDS, run


class Cluster:
    """Stands in for a local cluster and its executor, and remembers what it was given."""

    def __init__(self):
        self.started, self.items = 0, []

    def __call__(self, *_):
        self.started += 1
        return open(os.devnull)

    def run(self, work):
        self.items += zip(work.items, work.weights, strict=True)


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(workers, "LocalCluster", cluster := Cluster())
    monkeypatch.setattr(Workers, "_connect", lambda _: cluster)
    return cluster


@pytest.fixture
def run_here(monkeypatch):
    """Runs items that each take as many seconds as they say, and returns those done here."""
    done = []
    monkeypatch.setattr(workers, "_clock", lambda: sum(done))

    def run_items(items, expected=0, may_run_in_client=False, **settings):
        with Workers(ClusterConfig(**settings), print) as chosen:
            chosen.expect(expected)
            work = Work(abs, items, range(len(items)), lambda _, output: done.append(output))
            chosen.run(replace(work, may_run_in_client=may_run_in_client))
        return done

    return run_items


@pytest.mark.parametrize("items", [[0.1] * 30, [0.5] + [0.001] * 100, [100, 100]])
def test_work_that_would_not_repay_a_cluster_is_done_here(cluster, run_here, items):
    assert (run_here(items, expected=CLUSTER_SECONDS - 1), cluster.started) == (items, 0)


def test_work_that_proves_slow_moves_to_a_cluster_with_no_item_lost(cluster, run_here):
    assert run_here([0.5, 0.75, *range(10)]) == [0.5, 0.75]
    assert (cluster.started, cluster.items) == (1, [(at, at + 2) for at in range(10)])


@pytest.mark.parametrize(
    "reason",
    [{"expected": CLUSTER_SECONDS}, {"workers": 1}, {"memory_limit": "1GiB"}, {"dashboard": 0}],
)
def test_large_work_or_a_clusters_own_setting_starts_one(cluster, run_here, reason):
    assert (run_here([0], **reason), cluster.started, len(cluster.items)) == ([], 1, 1)


def test_no_workers_means_no_cluster_however_long_it_takes(cluster, run_here):
    assert (run_here([9] * 9, expected=99, workers=0), cluster.started) == ([9] * 9, 0)


@pytest.mark.parametrize(
    ("items", "settings", "here"),
    [
        ([9], {"workers": 2}, [9]),
        ([9], {"expected": CLUSTER_SECONDS}, [9]),
        ([9, 9], {"workers": 2}, []),
        ([9], {"memory_limit": "1GiB"}, []),
        ([9], {"address": "tcp://127.0.0.1:1"}, []),
    ],
)
def test_a_lone_scan_is_done_here_while_a_local_cluster_starts(
    cluster, run_here, items, settings, here
):
    assert run_here(items, may_run_in_client=True, **settings) == here
    assert len(cluster.items) == len(items) - len(here)


def test_only_the_shards_of_a_lone_file_go_to_the_cluster(cluster, folder):
    run(folder, f"input.path={folder}/in/a.jsonl", "cluster.workers=2", SHARDS)
    assert [type(item) for item, _ in cluster.items] == [Shard] * 3
