"""The default StorageClass with real containers."""

from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import BUSYBOX, require_real_containers
from tests.support.images import busybox_archive
from tests.support.storage import claim, mounting


def run(kubectl, name, script):
    options = mounting("data")
    container = {"name": "c", "image": BUSYBOX, "imagePullPolicy": "Never", "command": ["sh", "-c", script]}
    spec = {"restartPolicy": "Never", "containers": [container | options.pop("container")], **options}
    kubectl("create", "-f-", stdin={"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    kubectl("wait", f"pod/{name}", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=60s")
    return kubectl("logs", name)


def test_data_outlives_its_pod_and_goes_with_its_claim(isolated, tmp_path):
    require_real_containers(tmp_path)
    with kubette_up(
        tmp_path, "--runtime=oci", f"--image-archive={busybox_archive(tmp_path / 'busybox.tar')}"
    ) as cluster:
        kubectl = cluster.kubectl
        wait_until(lambda: kubectl.run("get", "serviceaccount/default", "storageclass/standard").returncode == 0)
        kubectl("create", "-f-", stdin=claim("data", None))
        run(kubectl, "writer", "echo kept > /data/file")
        kubectl("delete", "pod/writer")
        assert run(kubectl, "reader", "cat /data/file") == "kept\n"
        (directory,) = (tmp_path / "data/claims").iterdir()
        kubectl("delete", "pod/reader", "pvc/data")
        wait_until(lambda: not directory.exists(), "the directory to go")
