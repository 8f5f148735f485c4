"""What a container is given, as the simulated runtime receives it."""

import base64

import pytest

from kubette.api.ids import CONFIG_MAPS, SECRETS, SERVICES
from kubette.api.objects import key_of
from kubette.node.runtime import HostAlias, Resources, Security
from tests.support.pods import container, run_pod


def named(name, **fields):
    return {"metadata": {"name": name, "namespace": "default"}, **fields}


def config_of(cluster, view):
    run = view["main"]["containerID"].rpartition("/")[2]
    return cluster.running.nodes.agent("node-0").host.runtime.container(run).config


async def test_the_environment(cluster):
    await cluster.client.create(CONFIG_MAPS, named("settings", data={"MODE": "fast", "LEVEL": "1"}))
    await cluster.client.create(SECRETS, named("db", data={"password": base64.b64encode(b"$(C_MODE)").decode()}))
    service = await cluster.client.create(SERVICES, named("my-db", spec={"ports": [{"name": "sql", "port": 5432}]}))
    sources = {
        "PASSWORD": {"secretKeyRef": {"name": "db", "key": "password"}},
        "ABSENT": {"configMapKeyRef": {"name": "settings", "key": "absent", "optional": True}},
        "IP": {"fieldRef": {"fieldPath": "status.podIP"}},
        "NOTE": {"fieldRef": {"fieldPath": "metadata.annotations['kubette.dev/logs']"}},
        "MILLIS": {"resourceFieldRef": {"resource": "requests.cpu", "divisor": "1m"}},
        "CPUS": {"resourceFieldRef": {"resource": "limits.cpu"}},
    }
    main = container(
        envFrom=[
            {"configMapRef": {"name": "settings"}, "prefix": "C_"},
            {"secretRef": {"name": "x", "optional": True}},
        ],
        env=[
            {"name": "C_LEVEL", "value": "2"},
            {"name": "URL", "value": "$(MY_DB_SERVICE_HOST)/$(C_LEVEL)/$(IP)"},
            *({"name": name, "valueFrom": source} for name, source in sources.items()),
        ],
        args=["--mode=$(C_MODE)", "$$(C_MODE)", "$(PASSWORD)"],
        resources={"requests": {"cpu": "250m"}},
    )
    web = await run_pod(cluster, main, script={"logs": "hello"})
    config, address = config_of(cluster, web), service["spec"]["clusterIP"]
    assert {name: config.env.get(name) for name in ("URL", "MY_DB_SERVICE_PORT_SQL", "MY_DB_PORT", *sources)} == {
        "URL": f"{address}/2/$(IP)",
        "MY_DB_SERVICE_PORT_SQL": "5432",
        "MY_DB_PORT": f"tcp://{address}:5432",
        "PASSWORD": "$(C_MODE)",
        "ABSENT": None,
        "IP": web.status["podIP"],
        "NOTE": "hello",
        "MILLIS": "250",
        "CPUS": "8",
    }
    assert config.args == ["--mode=fast", "$(C_MODE)", "$(C_MODE)"]
    unlinked = await run_pod(cluster, name="unlinked", enableServiceLinks=False)
    assert "MY_DB_PORT" not in config_of(cluster, unlinked).env
    await cluster.client.patch(SERVICES, key_of(service), {"spec": {"ports": [{"port": 3306}]}})
    assert config_of(cluster, await run_pod(cluster, name="later")).env["MY_DB_PORT"] == f"tcp://{address}:3306"


async def test_a_container_waits_for_the_key_of_a_variable(cluster):
    source = {"configMapKeyRef": {"name": "settings", "key": "mode"}}
    web = await run_pod(cluster, container(env=[{"name": "MODE", "valueFrom": source}]))
    waiting = {"reason": "CreateContainerConfigError", "message": 'configmap "settings" not found'}
    assert web["main"]["state"] == {"waiting": waiting}
    await cluster.client.create(CONFIG_MAPS, named("settings"))
    await web.after()
    assert web["main"]["state"]["waiting"]["message"] == "couldn't find key mode in ConfigMap default/settings"
    await cluster.client.update(CONFIG_MAPS, named("settings", data={"mode": "on"}))
    assert (await web.after()).ready


@pytest.mark.parametrize(
    ("source", "resource"),
    [
        ({"configMap": {"name": "files"}}, CONFIG_MAPS),
        ({"secret": {"secretName": "files"}}, SECRETS),
        ({"projected": {"sources": [{"secret": {"name": "files"}}]}}, SECRETS),
    ],
)
async def test_a_pod_waits_for_the_object_of_a_volume(cluster, source, resource):
    optional = {"name": "optional", "configMap": {"name": "absent", "optional": True}}
    mounts = [{"name": name, "mountPath": f"/{name}"} for name in ("optional", "data")]
    web = await run_pod(cluster, container(volumeMounts=mounts), volumes=[optional, {"name": "data", **source}])
    assert ((await web.after(30)).state(), web.status.get("podIP")) == ("ContainerCreating", None)
    assert await web.events("FailedMount") == [
        f'MountVolume.SetUp failed for volume "data" : {resource.plural[:-1]} "files" not found'
    ]
    await cluster.client.create(resource, named("files"))
    assert (await web.after()).ready


async def test_identity_security_and_limits_reach_the_runtime(cluster):
    security = {"runAsUser": 7, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    web = await run_pod(
        cluster,
        container(securityContext=security, resources={"limits": {"cpu": "500m", "memory": "1Mi"}}),
        securityContext={"runAsUser": 1, "runAsGroup": 2, "fsGroup": 3, "runAsNonRoot": True},
        hostname="db-0",
        subdomain="db",
        hostAliases=[{"ip": "192.0.2.1", "hostnames": ["old"]}],
    )
    config = config_of(cluster, web)
    assert config.security == Security(7, 2, [3], drop_capabilities=["ALL"], no_new_privileges=True)
    assert config.resources == Resources(500, 500, 2**20, oom_score_adj=-997)
    [sandbox] = await cluster.running.nodes.agent("node-0").host.runtime.list_sandboxes()
    assert (sandbox.config.hostname, sandbox.config.domain) == ("db-0", "db.default.svc.cluster.local")
    assert sandbox.config.host_aliases == [HostAlias("192.0.2.1", ["old"])]
