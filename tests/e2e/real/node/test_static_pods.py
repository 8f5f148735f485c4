import pytest
import yaml

from tests.e2e.real.node.pods import STAY, log, pod_of, sh, shell, statuses
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import is_true


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    return tmp_path_factory.mktemp("manifests")


@pytest.fixture(scope="module")
def wishes(manifests):
    return Wishes(kubelet={"staticPodPath": str(manifests), "fileCheckFrequency": "1s"})


@pytest.mark.conformance("sig-node", "A static pod shows in the API, which cannot stop it")
def test_a_file_runs_a_pod_that_the_api_shows_and_cannot_stop(k8s, manifests):
    def write(word):
        main = shell("main", f"echo {word}; {STAY}", resources={"limits": {"cpu": 1}, "requests": {"cpu": 0.01}})
        (manifests / ".draft").write_text(yaml.safe_dump(pod_of("web", main, metadata={"namespace": k8s.namespace})))
        (manifests / ".draft").replace(manifests / "web.yaml")

    def replaced(old):
        return k8s.wait(
            "pods", name, lambda pod: pod["metadata"]["uid"] != old["metadata"]["uid"] and is_true(pod, "Ready")
        )

    node = k8s.nodes()[0]
    name = f"web-{node}"
    (manifests / "broken.yaml").write_text("kind: [")
    write("first")
    mirror = k8s.wait_ready(name)
    notes = mirror["metadata"]["annotations"]
    assert notes["kubernetes.io/config.source"] == "file"
    assert notes["kubernetes.io/config.mirror"] == notes["kubernetes.io/config.hash"]
    assert [(owner["kind"], owner["name"]) for owner in mirror["metadata"]["ownerReferences"]] == [("Node", node)]
    assert sh(k8s, name, "hostname") == f"{name}\n"

    k8s.delete("pods", name)
    again = replaced(mirror)
    assert statuses(again)["main"]["containerID"] == statuses(mirror)["main"]["containerID"]
    write("second")
    replaced(again)
    k8s.eventually(lambda: log(k8s, name) == "second\n")
    (manifests / "web.yaml").unlink()
    k8s.wait_gone("pods", name)
