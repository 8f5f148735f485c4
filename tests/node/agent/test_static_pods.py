import asyncio
import codecs

import pytest

from kubette.api.ids import NAMESPACES, PODS
from kubette.api.objects import Key
from kubette.base.errors import UserError
from kubette.cluster.static_pods import read_static_pod
from tests.support.pods import PodView

WEB = """\
apiVersion: v1
kind: Pod
metadata:
  name: web
  creationTimestamp: null
spec:
  containers:
  - name: main
    image: web:1
    resources:
      limits: {cpu: 1}
"""


def read(tmp_path, content):
    (path := tmp_path / "pod.yaml").write_bytes(content)
    return read_static_pod(frozenset(), path, "node-0")


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    pod = read(tmp_path, WEB.encode())
    assert pod["metadata"] == {"name": "web-node-0", "namespace": "default"}
    assert pod["spec"]["containers"][0]["resources"] == {"limits": {"cpu": "1"}, "requests": {"cpu": "1"}}
    assert read(tmp_path, codecs.BOM_UTF8 + f"---\n{WEB}---\n".replace("\n", "\r\n").encode()) == pod


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("kind: Pod", "kind: Deployment", "line 2: kind: Unsupported value"),
        ("name: web", "name: Web", "line 4: metadata.name: Invalid value"),
        ("  name: web\n", "", "metadata.name: Required value"),
        ("name: web", "name: web\n  labels: {'a b': c}", "line 5: metadata.labels: Invalid value"),
        ("    image: web:1\n", "", r"line 8: spec.containers\[0\].image: Required value"),
        ("spec:", "spec:\n  imagePullSecrets: [{name: key}]", "static pods may not reference secrets"),
        ("spec:", "---\nspec:", "it must hold one document"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, old, new, complaint):
    with pytest.raises(UserError, match=complaint):
        read(tmp_path, WEB.replace(old, new).encode())


async def test_a_static_pod_needs_no_mirror_outlives_a_bad_edit_and_leaves_no_orphan(start_cluster, tmp_path, caplog):
    (manifests := tmp_path / "manifests").mkdir()
    (manifests / "web.yaml").write_text(WEB)
    (manifests / "early.yaml").write_text(WEB.replace("name: web", "name: early\n  namespace: late"))
    header = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
    (config := tmp_path / "kubelet.yaml").write_text(f"{header}staticPodPath: manifests\n")
    cluster = await start_cluster(nodes=1, kubelet_config=config)
    web = await PodView(cluster, "web-node-0").after(1)
    assert web.ready
    assert "the static pod late/early-node-0 has no mirror pod" in caplog.text

    await cluster.client.create(NAMESPACES, {"metadata": {"name": "late"}})
    await cluster.advance(10)
    early = await cluster.client.get(PODS, Key("late", "early-node-0"))
    assert early["status"]["startTime"] < early["metadata"]["creationTimestamp"]

    (manifests / "web.yaml").write_text("kind: [")
    async with asyncio.timeout(30):
        while "cannot read the static pod" not in caplog.text:
            await asyncio.sleep(0.05)
    assert web.obj == (await PodView(cluster, "web-node-0").after()).obj

    meta = {"name": "orphan", "namespace": "default", "annotations": {"kubernetes.io/config.mirror": "gone"}}
    await cluster.client.create(PODS, {"metadata": meta, "spec": web.obj["spec"]})
    assert (await PodView(cluster, "orphan").after()).obj is None
