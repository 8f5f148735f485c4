import json
import threading
import time

import kubernetes
import pytest
from kubernetes.client import ApiException

from kubette.testing import Cluster
from tests.support.manifests import config_map, cron_job, deployment

ACCOUNT = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}}


def status_of(call, *arguments):
    try:
        call(*arguments)
    except ApiException as error:
        return error.status
    return 200


def open_watch(core, **options):
    return core.list_namespaced_config_map("default", watch=True, _preload_content=False, **options)


def events_of(watch):
    return [json.loads(line) for line in watch.read().splitlines()]


def test_faults_hit_only_what_they_name(kit, core):
    fault = kit.fail_requests(verb="create", resource="cm", status=503, times=2)
    kit.apply([config_map("own"), {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "new"}}])
    assert kit.get("configmap/kube-root-ca.crt", namespace="new")
    assert status_of(core.read_namespaced_config_map, "own", "default") == 200
    outcomes = [status_of(core.create_namespaced_config_map, "default", config_map("a")) for _ in range(3)]
    assert (outcomes, fault.hits) == ([503, 503, 200], 2)
    with kit.fail_requests(name="a", user="kubette-*", status=409):
        assert status_of(core.delete_namespaced_config_map, "a", "default") == 409
        assert status_of(core.delete_namespaced_config_map, "own", "default") == 200
    assert status_of(core.delete_namespaced_config_map, "a", "default") == 200
    assert [each.status for each in kit.requests.where(verb="create")] == [503, 503, 201]


def test_faults_can_hit_components(kit):
    with kit.fail_requests(verb="create", resource="pods", components=True, message="no room"):
        kit.apply(deployment())
        assert kit.list("pods") == []
        assert "no room" in kit.explain()
    kit.wait("deployment/web", condition="Available")


def test_a_delay(kit, core):
    kit.delay_requests(0.2, resource="nodes")
    began = time.monotonic()
    assert len(core.list_node().items) == 3
    assert time.monotonic() - began > 0.19


def test_watches_are_dropped_expire_and_end_with_a_restore(kit, core):
    def version():
        return core.list_namespaced_config_map("default").metadata.resource_version

    watch = open_watch(core, resource_version=version())
    assert (kit.drop_watches(resource="pods"), kit.drop_watches(resource="configmaps")) == (0, 1)
    assert events_of(watch) == []
    saved = kit.snapshot()
    for upheaval in (kit.expire_versions, lambda: kit.restore(saved)):
        watch = open_watch(core, resource_version=(old := version()))
        upheaval()
        for each in (watch, open_watch(core, resource_version=old)):
            assert [event["object"]["code"] for event in events_of(each)] == [410]
        watch = open_watch(core, resource_version=version())
        kit.apply(config_map(f"after-{old}"))
        kit.drop_watches()
        assert [event["type"] for event in events_of(watch)] == ["ADDED"]


def test_advance_lets_a_watcher_act_at_each_step():
    with (
        Cluster(clock="virtual", quiet=0.5, short_time=0) as cluster,
        kubernetes.config.new_client_from_config(str(cluster.kubeconfig)) as client,
    ):
        api = kubernetes.client.CoreV1Api(client)
        cluster.apply(cron_job())
        watch = api.list_namespaced_pod("default", watch=True, _preload_content=False)

        def note_the_first_pod():
            watch.readline()
            api.create_namespaced_config_map("default", config_map("seen"))

        (operator := threading.Thread(target=note_the_first_pod)).start()
        cluster.advance(3600)
        operator.join()
        watch.close()
        created = cluster.get("configmap/seen")["metadata"]["creationTimestamp"]
        assert created == cluster.list("pods")[0]["metadata"]["creationTimestamp"]


def test_the_smallest_role_allows_what_was_asked_and_no_more(kit, core):
    def work(api):
        api.create_namespaced_config_map("default", config_map("a"))
        api.list_namespaced_pod("default")
        api.delete_namespaced_config_map("a", "default")

    work(core)
    role = kit.requests.role("robot")
    assert role["rules"] == [
        {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["create", "delete"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
    ]
    binding = {
        **{name: role[name] for name in ("apiVersion", "metadata")},
        "kind": "RoleBinding",
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "robot"},
        "subjects": [{"kind": "ServiceAccount", "name": "robot"}],
    }
    kit.apply([ACCOUNT, role, binding])
    settings = kubernetes.client.Configuration()
    with kit.in_cluster("robot"):
        kubernetes.config.load_incluster_config(settings)
    with pytest.raises(kubernetes.config.ConfigException):
        kubernetes.config.load_incluster_config(settings)
    kubeconfig = kit.kubeconfig_for("robot")
    kit.advance(20 * 365 * 86400)
    for client in (kubernetes.client.ApiClient(settings), kubernetes.config.new_client_from_config(str(kubeconfig))):
        with client:
            work(robot := kubernetes.client.CoreV1Api(client))
            assert status_of(robot.list_namespaced_secret, "default") == 403
    assert "403 list secrets default by system:serviceaccount:default:robot" in kit.explain()
