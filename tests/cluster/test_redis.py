"""A real database keeps its data."""

import sys

from tests.node.images.building import directory, tar
from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import require_real_containers
from tests.support.plain_user import FIRST_SUBORDINATE, as_plain_user
from tests.support.program_images import program_archive

IMAGE = "example.test/redis:7"
MANIFEST = f"""
apiVersion: apps/v1
kind: StatefulSet
metadata: {{name: redis}}
spec:
  serviceName: redis
  selector: {{matchLabels: {{app: redis}}}}
  template:
    metadata: {{labels: {{app: redis}}}}
    spec:
      securityContext: {{runAsNonRoot: true, fsGroup: 999}}
      containers:
        - name: redis
          image: {IMAGE}
          args: [--save, "3600 1"]
          resources: {{limits: {{memory: 256Mi}}}}
          readinessProbe: {{exec: {{command: [redis-cli, ping]}}, periodSeconds: 1}}
          volumeMounts: [{{name: data, mountPath: /data}}]
  volumeClaimTemplates:
    - metadata: {{name: data}}
      spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}
"""


def ask(kubectl, *words):
    def answer():
        done = kubectl.run("exec", "redis-0", "--", "redis-cli", "-e", *words)
        return done.returncode == 0 and done.stdout

    return wait_until(answer, "Redis to answer").split()


def test_redis_keeps_its_data_through_pod_deletion_and_a_restart(isolated, tmp_path):
    """It saves only when it is asked to stop, so each stop must be a graceful one."""
    require_real_containers(tmp_path)
    archive = program_archive(
        tmp_path / "redis.tar",
        IMAGE,
        # Debian's redis-server is this program under another name, in a package that also starts a service.
        {"redis-server": "redis-check-rdb", "redis-cli": "redis-cli"},
        accounts={"redis": 999},
        layers=[tar(directory("data", uid=999, gid=999))],
        User="999",
        WorkingDir="/data",
        Entrypoint=["redis-server"],
    )
    program = [*as_plain_user(tmp_path), sys.executable, "-m", "kubette"]
    with kubette_up(tmp_path, "--runtime=oci", f"--image-archive={archive}", program=program) as cluster:
        kubectl = cluster.kubectl
        kubectl("apply", "-f-", stdin=MANIFEST)
        assert ask(kubectl, "set", "first", "one") == ["OK"]
        kubectl("delete", "pod/redis-0")
        assert ask(kubectl, "set", "second", "two") == ["OK"]
    with kubette_up(tmp_path, "--runtime=oci", program=program) as cluster:
        assert ask(cluster.kubectl, "mget", "first", "second") == ["one", "two"]
        cluster.kubectl("rollout", "status", "statefulset/redis", "--timeout=60s")
    (dump,) = tmp_path.glob("data/claims/*/dump.rdb")
    assert dump.stat().st_uid == FIRST_SUBORDINATE + 998
