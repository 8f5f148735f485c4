"""A disk that fills up: what is collected, and who is evicted."""

import shutil

import pytest

from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import IMAGE, condition, is_true, pod
from tests.support.images import busybox_archive, registry
from tests.support.programs import unavailable

NODE, GI = "node-0", 2**30


@pytest.fixture(scope="module")
def wishes(tmp_path_factory):
    """The margins are wide, as other programs share the disk. The files that fill it are allocated, not written."""
    if (free := shutil.disk_usage(tmp_path_factory.getbasetemp()).free) < 10 * GI:
        unavailable("the disk has less than 10 GiB free")
    return Wishes(
        kubelet={
            "evictionSoft": {"nodefs.available": str(free - 2 * GI)},
            "evictionSoftGracePeriod": {"nodefs.available": "1s"},
            "evictionMaxPodGracePeriod": 5,
            "evictionPressureTransitionPeriod": "1s",
            "imageMinimumGCAge": "1ms",
        }
    )


def image_names(node):
    return [name for image in node["status"].get("images", ()) for name in image["names"]]


@pytest.mark.conformance("sig-node", "Under disk pressure, garbage goes before the pods that fill the disk")
def test_garbage_goes_first_and_then_the_pods_that_fill_the_disk(k8s, tmp_path):
    with registry(tmp_path / "registry") as server:
        spare, used = (
            server.push(busybox_archive(tmp_path / f"{name}.tar", command=f"echo {name}"), f"{name}:1")
            for name in ("spare", "used")
        )
        k8s.create(pod("done", exit_code=0, restartPolicy="Never", container={"image": spare}))
        k8s.create(pod("modest", container={"image": used, "resources": {"requests": {"ephemeral-storage": "50Mi"}}}))
        k8s.wait("pods", "done", lambda found: found["status"]["phase"] == "Succeeded")
        k8s.wait_ready("modest")
    k8s.wait("nodes", NODE, lambda found: {spare, used, IMAGE} <= set(image_names(found)), 90)

    fill = ["sh", "-c", "trap exit TERM; fallocate -l 3500M /scratch/file; sleep 100000 & wait"]
    mounts, volumes = [{"name": "scratch", "mountPath": "/scratch"}], [{"name": "scratch", "emptyDir": {}}]
    # Two, so that the shortage lasts two rounds: a kubelet spares an image in the round in which it first sees it.
    for name in (greedy := ("greedy-1", "greedy-2")):
        k8s.create(pod(name, container={"command": fill, "volumeMounts": mounts}, volumes=volumes, nodeName=NODE))
    node = k8s.wait("nodes", NODE, lambda found: is_true(found, "DiskPressure"), 90)
    assert condition(node, "DiskPressure")["reason"] == "KubeletHasDiskPressure"
    for name in greedy:
        status = k8s.wait("pods", name, lambda found: found["status"]["phase"] == "Failed", 90)["status"]
        assert status["reason"] == "Evicted"
        assert status["message"].startswith("The node was low on resource: ephemeral-storage. Threshold quantity: ")
    assert is_true(k8s.get("pods", "modest"), "Ready")

    node = k8s.wait("nodes", NODE, lambda n: not is_true(n, "DiskPressure") and spare not in image_names(n), 120)
    assert used in image_names(node)
    assert k8s.get("pods", "done")["status"]["phase"] == "Succeeded"
    assert "unable to retrieve container logs" in k8s.kubectl("logs", "done")
