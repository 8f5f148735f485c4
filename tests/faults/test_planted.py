"""The workload and the checker find the flaws of planted.py in one of two real servers."""

from collections import Counter

import pytest

from tests.faults.planted import flawed
from tests.faults.workload import Workload
from tests.support.clusters import kubette_up
from tests.support.etcd import etcd_cluster
from tests.support.rest import Rest


@pytest.mark.parametrize(
    ("flaw", "anomaly"),
    [
        ("unchecked_writes", "stale compare-and-set won"),
        ("no_barrier", "stale read"),
        ("forgotten_writes", "lost write"),
        ("dropped_events", "watch gap"),
    ],
)
def test_a_flaw_is_found(isolated, tmp_path, flaw, anomaly):
    with (
        etcd_cluster(tmp_path, size=1) as etcd,
        kubette_up(tmp_path / "one", *etcd.flags(), "--api-only") as one,
        kubette_up(tmp_path / "two", *etcd.flags(), "--api-only", program=flawed(flaw)) as two,
        Workload([Rest(one.kubeconfig), Rest(two.kubeconfig)], seed=0) as load,
    ):
        load.wait_for_writes((0, 1), 50)
    found = Counter(each.kind for each in load.anomalies())
    print(flaw, found)
    assert anomaly in found
