import json
import re

import pytest

from kubette.base.pki import Authority


@pytest.fixture
def kubectl(server):
    return server.kubectl


def config_map(name, **data):
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "labels": {"set": name[0]}},
        "data": data,
    }


CREATE = {
    "clusterrole": "--verb=get --resource=pods",
    "clusterrolebinding": "--clusterrole=view --user=someone",
    "configmap": "--from-literal=a=b",
    "cronjob": "--image=web --schedule=@yearly",
    "deployment": "--image=web --replicas=2 --port=80",
    "ingress": "--rule=example.test/=web:80,tls=certificate",
    "job": "--image=web",
    "namespace": "",
    "poddisruptionbudget": "--selector=app=none --min-available=50%",
    "priorityclass": "--value=1000",
    "quota": "--hard=count/widgets.example.test=1",
    "role": "--verb=get --resource=deployments.apps/scale",
    "rolebinding": "--role=reader --serviceaccount=default:default",
    "secret docker-registry": "--docker-username=a --docker-password=b",
    "secret generic": "--from-literal=a=b",
    "secret tls": "--cert={certificate} --key={key}",
    "service clusterip": "--tcp=80:8080",
    "service externalname": "--external-name=example.test",
    "service loadbalancer": "--tcp=80",
    "service nodeport": "--tcp=80",
    "serviceaccount": "",
}


@pytest.mark.parametrize("command", CREATE)
def test_create(kubectl, tmp_path, command):
    files = {"certificate": tmp_path / "tls.crt", "key": tmp_path / "tls.key"}
    for path, pem in zip(files.values(), Authority.create("test").issue_server("web", ["web"]), strict=True):
        path.write_bytes(pem)
    name, flags = f"made-{command.split()[-1]}", CREATE[command].format(**files).split()
    created = kubectl("create", *command.split(), name, *flags, "--output=name").strip()
    assert name in kubectl("describe", created)


def test_create_has_no_other_subcommand_than_token(kubectl):
    listed = kubectl("create", "--help").partition("Available Commands:")[2].partition("Options:")[0]
    assert set(re.findall(r"^  (\w+)", listed, re.MULTILINE)) == {command.split()[0] for command in CREATE} | {"token"}
    assert kubectl("create", "token", "default").count(".") == 2


def test_every_resource_can_be_listed(kubectl):
    resources = kubectl("api-resources", "--verbs=list", "--output=name").split()
    assert "node/node-1" in kubectl("get", ",".join(resources), "--all-namespaces", "--output=wide")
    assert "Non-terminated Pods" in kubectl("describe", "nodes")


def test_client_side_apply_with_diff_prune_and_the_last_applied(kubectl):
    both = {"apiVersion": "v1", "kind": "List", "items": [config_map("p1", format="100%s", old="x"), config_map("p2")]}
    kubectl("apply", "--filename=-", stdin=both)
    assert "format: 100%s" in kubectl("apply", "view-last-applied", "configmap/p1")
    difference = kubectl.run("diff", "--filename=-", stdin=config_map("p1", format="new"))
    assert (difference.returncode, "+  format: new" in difference.stdout) == (1, True)
    output = kubectl("apply", "--prune", "--selector=set=p", "--filename=-", stdin=config_map("p1", format="new"))
    assert output.split("\n")[:2] == ["configmap/p1 configured", "configmap/p2 pruned"]
    assert kubectl.json("get", "configmap/p1")["data"] == {"format": "new"}


def test_server_side_apply_takes_over_and_reports_conflicts(kubectl):
    kubectl("apply", "--filename=-", stdin=config_map("shared", a="1"))
    kubectl("apply", "--server-side", "--filename=-", stdin=config_map("shared", a="2"))
    rival = ("apply", "--server-side", "--field-manager=rival", "--filename=-")
    assert 'conflict with "kubectl": .data.a' in kubectl.run(*rival, stdin=config_map("shared", a="3")).stderr
    kubectl(*rival, "--force-conflicts", stdin=config_map("shared", a="3"))
    assert kubectl.json("get", "configmap/shared")["data"] == {"a": "3"}


def test_a_misspelt_field_is_refused(kubectl):
    assert 'unknown field "dta"' in kubectl.run("apply", "--filename=-", stdin=config_map("typo") | {"dta": {}}).stderr


def test_changing_a_deployment(kubectl):
    kubectl("create", "deployment", "web", "--image=web:1")
    kubectl("label", "deployment/web", "tier=front")
    kubectl("set", "env", "deployment/web", "MODE=fast")
    kubectl("set", "resources", "deployment/web", "--requests=cpu=0.1")
    patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "web:2"}]
    kubectl("patch", "deployment/web", "--type=json", "--patch", json.dumps(patch))
    kubectl("scale", "deployment/web", "--current-replicas=1", "--replicas=3")
    kubectl("wait", "deployment/web", "--for=jsonpath={.status.updatedReplicas}=3", "--timeout=60s")
    [deployment] = kubectl.json("get", "deployments", "--selector=tier=front")["items"]
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["resources"]) == ("web:2", {"requests": {"cpu": "100m"}})
    assert container["env"] == [{"name": "MODE", "value": "fast"}]
    kubectl("delete", "deployment/web", "--cascade=foreground")
    assert kubectl.json("get", "pods", "--selector=app=web")["items"] == []
