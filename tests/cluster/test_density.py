from benchmarks.density import churn
from tests.support.containers import require_real_containers


def test_pods_leave_nothing_behind(tmp_path):
    require_real_containers(tmp_path)
    held, left = churn(tmp_path, at_once=8, total=8)
    assert min(held.values()) >= 8, held
    assert left == {}
