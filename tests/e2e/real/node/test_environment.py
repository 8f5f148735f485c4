import pytest

from tests.e2e.real.node.pods import config_map, in_phase, log, mounts, pod_of, secret, service, sh, shell, state


def field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


@pytest.mark.conformance("sig-node", "Variables come from objects, the pod and Services, and are expanded")
def test_variables_come_from_objects_the_pod_and_services_and_expand(k8s):
    k8s.create(config_map("settings", COLOUR="red", SIZE="3"))
    k8s.create(secret("login", PASSWORD="hush"))
    address = k8s.create(service("my-db", {"name": "sql", "port": 5432}))["spec"]["clusterIP"]
    env = [
        {"name": "SIZE", "value": "4"},
        {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "login", "key": "PASSWORD"}}},
        {"name": "SHADE", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "COLOUR"}}},
        {"name": "NONE", "valueFrom": {"configMapKeyRef": {"name": "absent", "key": "k", "optional": True}}},
        {"name": "MEMORY", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1Mi"}}},
        field("NAME", "metadata.name"),
        field("UID", "metadata.uid"),
        field("TIER", "metadata.labels['tier']"),
        field("IP", "status.podIP"),
        field("NODE", "spec.nodeName"),
        field("NODE_IP", "status.hostIP"),
        {"name": "BOTH", "value": "$(COLOUR) $(SIZE) $$(SIZE) $(LATER) $(MY_DB_SERVICE_PORT)"},
        {"name": "LATER", "value": "x"},
    ]
    sources = [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "login"}, "prefix": "DB_"}]
    main = shell("main", env=env, envFrom=sources, resources={"limits": {"memory": "64Mi"}})
    main |= {"command": ["env", "COMMAND=$(NAME)"], "args": ["ARGUMENT=$(TIER)", "env"]}
    k8s.create(pod_of("env", main, restartPolicy="Never", metadata={"labels": {"tier": "web"}}))
    pod = in_phase(k8s, "env", "Succeeded")
    found = dict(line.split("=", 1) for line in log(k8s, "env").splitlines())
    expected = {
        "COLOUR": "red",
        "SHADE": "red",
        "SIZE": "4",
        "DB_PASSWORD": "hush",
        "KEY": "hush",
        "NONE": None,
        "NAME": "env",
        "HOSTNAME": "env",
        "UID": pod["metadata"]["uid"],
        "TIER": "web",
        "MEMORY": "64",
        "IP": pod["status"]["podIP"],
        "NODE": pod["spec"]["nodeName"],
        "NODE_IP": pod["status"]["hostIP"],
        "MY_DB_SERVICE_HOST": address,
        "MY_DB_SERVICE_PORT_SQL": "5432",
        "MY_DB_PORT": f"tcp://{address}:5432",
        "BOTH": "red 4 $(SIZE) $(LATER) 5432",
        "COMMAND": "env",
        "ARGUMENT": "web",
        "KUBERNETES_SERVICE_PORT": "443",
    }
    assert {name: found.get(name) for name in expected} == expected


@pytest.mark.conformance("sig-node", "A pod has the host name, subdomain and aliases that it asks for")
def test_a_pod_has_the_names_that_it_asks_for(k8s):
    aliases = [{"ip": "192.0.2.7", "hostnames": ["one.test", "two.test"]}]
    k8s.create(pod_of("named", shell("main"), hostname="host", subdomain="group", hostAliases=aliases))
    k8s.create(pod_of("full", shell("main"), subdomain="group", setHostnameAsFQDN=True))
    address, domain = k8s.wait_ready("named")["status"]["podIP"], f"group.{k8s.namespace}.svc.cluster.local"
    short, full, first, *hosts = sh(k8s, "named", "hostname; hostname -f; cat /etc/hosts").splitlines()
    assert (short, full, first) == ("host", f"host.{domain}", "# Kubernetes-managed hosts file.")
    assert {f"{address}\thost.{domain}\thost", "192.0.2.7\tone.test\ttwo.test"} <= set(hosts)
    k8s.wait_ready("full")
    assert sh(k8s, "full", "hostname") == f"full.{domain}\n"


@pytest.mark.conformance("sig-node", "A container that lacks part of its configuration starts once it is there")
def test_a_container_starts_once_what_it_lacks_is_there(k8s):
    inside = {"name": "data", "mountPath": "/part", "subPathExpr": "$(PART)/$(NAME)"}
    env = [field("PART", "metadata.annotations['part']"), field("NAME", "metadata.name")]
    main = shell("main", env=env, volumeMounts=[*mounts("data"), inside])
    keyed = shell("keyed", envFrom=[{"configMapRef": {"name": "late"}}])
    k8s.create(pod_of("app", main, keyed, volumes=[{"name": "data", "emptyDir": {}}]))
    k8s.wait("pods", "app", lambda pod: state(pod, "main") == state(pod, "keyed") == "CreateContainerConfigError")
    k8s.create(config_map("late"))
    k8s.patch("pods", "app", {"metadata": {"annotations": {"part": "mine"}}})
    k8s.wait_ready("app")
    assert sh(k8s, "app", "echo here > /part/file; cat /data/mine/app/file", "main") == "here\n"
