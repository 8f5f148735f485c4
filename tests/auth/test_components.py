"""kubette's own components have only the permissions that upstream's have."""

import pytest

from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CONFIG_MAPS, NAMESPACES, NODES, PODS, SECRETS
from kubette.api.objects import Key, labels_of
from kubette.api.status import Forbidden
from kubette.auth.defaults import default_objects
from kubette.cluster.identities import controller_user
from kubette.controllers.roster import CONTROLLERS
from kubette.node.node_status import NodeSpec
from kubette.rules.identities import account_named, node_user


def test_each_controller_has_a_default_binding():
    bound = {subject["name"] for obj in default_objects() for subject in obj.get("subjects", ())}
    for controller in CONTROLLERS:
        user = controller_user(controller.name).name
        assert getattr(account_named(user), "name", user) in bound, controller.name


async def test_a_refused_component_says_so(start_cluster, caplog):
    cluster = await start_cluster(nodes=0)
    await cluster.client.delete(CLUSTER_ROLE_BINDINGS, Key("", "system:controller:service-account-controller"))
    await cluster.settle()
    await cluster.client.create(NAMESPACES, {"metadata": {"name": "new"}})
    await cluster.settle()
    (error,) = {record.getMessage() for record in caplog.records if record.levelname == "ERROR"}
    assert "kube-system:service-account-controller was refused: serviceaccounts is forbidden" in error
    caplog.clear()


async def test_a_node_can_be_added_with_labels_that_it_may_not_set_itself(start_cluster):
    cluster = await start_cluster(nodes=0)
    await cluster.running.nodes.add(NodeSpec("big", {"node-role.kubernetes.io/worker": ""}))
    labels = labels_of(await cluster.client.get(NODES, Key("", "big")))
    assert {"node-role.kubernetes.io/worker", "kubernetes.io/hostname"} <= labels.keys()


@pytest.mark.parametrize(
    ("resource", "volume", "container"),
    [
        (SECRETS, {"secret": {"secretName": "it"}}, {}),
        (SECRETS, {"projected": {"sources": [{"secret": {"name": "it"}}]}}, {}),
        (SECRETS, {"csi": {"driver": "a.example.com", "nodePublishSecretRef": {"name": "it"}}}, {}),
        (SECRETS, {}, {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "it", "key": "a"}}}]}),
        (CONFIG_MAPS, {"configMap": {"name": "it"}}, {}),
        (CONFIG_MAPS, {}, {"envFrom": [{"configMapRef": {"name": "it"}}]}),
    ],
)
async def test_a_node_reads_what_its_pod_needs_for_as_long_as_it_is_there(start_cluster, resource, volume, container):
    cluster = await start_cluster(nodes=0, controllers=("serviceaccount",))
    mine, other = (cluster.running.plane.client(node_user(name), "test") for name in ("mine", "other"))
    spec = {
        "nodeName": "mine",
        "volumes": [{"name": "v", **volume}],
        "containers": [{"name": "c", "image": "i", **container}],
    }
    await cluster.client.create(PODS, {"metadata": {"name": "p", "namespace": "default"}, "spec": spec})
    assert await mine.list(resource, "default", fields="metadata.name=it") == []
    for node, key in ((other, Key("default", "it")), (mine, Key("kube-system", "it"))):
        with pytest.raises(Forbidden, match="no relationship"):
            await node.get(resource, key)
    await cluster.client.delete(PODS, Key("default", "p"), grace=0)
    await cluster.settle()
    with pytest.raises(Forbidden, match="no relationship"):
        await mine.get(resource, Key("default", "it"))
