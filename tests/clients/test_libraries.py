"""The Python clients, each with its own way of connecting, watching and patching."""

import aiohttp
import kr8s
import kubernetes
import lightkube
import pytest
from lightkube.resources import apps_v1, core_v1

from kubette.api.ids import CONFIG_MAPS
from kubette.api.objects import Key
from kubette.api.status import NotFound
from kubette.client.client import Client
from kubette.client.https import Https
from tests.support.clusters import wait_until
from tests.support.rest import Rest


def deployment(name):
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "web", "image": "web"}]}}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "default"},
        "spec": spec,
    }


def test_kubernetes(server):
    with kubernetes.config.new_client_from_config(str(server.kubeconfig)) as api:
        apps, core = kubernetes.client.AppsV1Api(api), kubernetes.client.CoreV1Api(api)
        assert kubernetes.client.VersionApi(api).get_code().minor == "34"
        apps.create_namespaced_deployment("default", deployment("official"))
        apps.patch_namespaced_deployment_scale("official", "default", {"spec": {"replicas": 2}})
        events = kubernetes.watch.Watch().stream(apps.list_namespaced_deployment, "default", timeout_seconds=60)
        assert any(event["object"].status.ready_replicas == 2 for event in events)
        pods = core.list_namespaced_pod("default", label_selector="app=official").items
        assert [pod.status.phase for pod in pods] == ["Running"] * 2
        assert len(core.list_node().items) == 2
        assert core.list_namespaced_event("default").items
        apps.delete_namespaced_deployment("official", "default")
        with pytest.raises(kubernetes.client.ApiException) as refusal:
            apps.read_namespaced_deployment("official", "default")
        assert refusal.value.status == 404


def test_kr8s(server):
    api = kr8s.api(kubeconfig=str(server.kubeconfig))
    web = kr8s.objects.Deployment(deployment("kr8s"), api=api)
    web.create()
    web.scale(2)
    wait_until(web.ready, "both pods")
    web.label({"tier": "front"})
    assert [each.name for each in api.get("deploy", label_selector={"tier": "front"})] == ["kr8s"]
    assert [pod.ready() for pod in web.pods()] == [True, True]
    web.delete()
    assert not web.exists()


def test_lightkube(server):
    client = lightkube.Client(lightkube.KubeConfig.from_file(server.kubeconfig), field_manager="test", trust_env=False)
    manifest = deployment("lightkube")
    manifest["spec"]["replicas"] = 2
    client.apply(apps_v1.Deployment.from_dict(manifest))
    client.wait(apps_v1.Deployment, "lightkube", for_conditions=["Available"])
    assert len(list(client.list(core_v1.Pod, labels={"app": "lightkube"}, chunk_size=1))) == 2
    assert client.get(apps_v1.Deployment.Scale, "lightkube").spec.replicas == 2
    client.deletecollection(apps_v1.Deployment)
    with pytest.raises(lightkube.ApiError, match="not found"):
        client.get(apps_v1.Deployment, "lightkube")


async def test_kubettes_own_client_over_https(server):
    rest, key = Rest(server.kubeconfig), Key("default", "own")
    transport = Https(f"https://{rest.address}", aiohttp.TCPConnector(ssl=rest.tls))
    client = Client(transport)
    try:
        created = await client.create(CONFIG_MAPS, {"metadata": key._asdict()})
        assert await client.list(CONFIG_MAPS, fields="metadata.name=own") == [created]
        watch = await client.watch(CONFIG_MAPS, "default", since=int(created["metadata"]["resourceVersion"]))
        patched = await client.patch(CONFIG_MAPS, key, {"data": {"a": "b"}})
        assert [(kind, document.decode()) for kind, document in await watch.next()] == [("MODIFIED", patched)]
        watch.close()
        assert await client.delete(CONFIG_MAPS, key)
        with pytest.raises(NotFound):
            await client.get(CONFIG_MAPS, key)
    finally:
        await transport.close()
