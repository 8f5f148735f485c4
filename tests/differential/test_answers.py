"""The same requests, sent to upstream and to kubette."""

import itertools
import re
import subprocess
import sys
from contextlib import closing

import pytest
import yaml

from kubette.base.features import gate_table
from tests.support.programs import ROOT, TOOLS
from tests.support.rest import Rest

AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


@pytest.fixture(scope="module")
def clients(servers):
    return [Rest(server.kubeconfig) for server in servers]


def test_discovery_is_upstreams(clients):
    reference, kubette = clients
    groups = reference.call("GET", "/apis")["groups"]
    versions = [f"/apis/{version['groupVersion']}" for group in groups for version in group["versions"]]
    for path in ("/apis", "/api/v1", *(f"/apis/{group['name']}" for group in groups), *versions):
        assert kubette.call("GET", path) == reference.call("GET", path), path
    for path in ("/api", "/apis"):
        assert kubette.call("GET", path, headers=AGGREGATED) == reference.call("GET", path, headers=AGGREGATED), path


def test_feature_gates_have_upstreams_stages_and_defaults(clients):
    metrics = clients[0].call("GET", "/metrics").decode()
    found = re.findall(r'kubernetes_feature_enabled\{name="(\w+)",stage="(\w*)"\} (\d)', metrics)
    upstream = {name: (stage.lower() or "stable", on == "1") for name, stage, on in found}
    ours = {name: gate.at("1.34")[1:3] for name, gate in gate_table().items()}
    assert upstream.keys() - ours.keys() == {"AllAlpha", "AllBeta"}
    assert ours.keys() - upstream.keys() == {"NodeDeclaredFeatures", "InPlacePodVerticalScalingSchedulerPreemption"}
    assert {name for name in ours.keys() & upstream.keys() if ours[name] != upstream[name]} == set()


def test_every_field_selector_is_accepted_or_refused_alike(clients):
    labels = """metadata.name metadata.namespace spec.nodeName spec.host spec.restartPolicy spec.schedulerName
        spec.serviceAccountName spec.hostNetwork spec.unschedulable spec.signerName spec.clusterIP spec.type spec.driver
        spec.pool.name status.phase status.podIP status.podIPs status.nominatedNodeName status.replicas
        status.successful type reason source reportingComponent reportingController
        involvedObject.kind regarding.kind name"""
    clients[0].path("pods")
    paths = [f"{prefix}/{each['name']}" for prefix, each in clients[0].resources if "watch" in each["verbs"]]

    def codes(client):
        with closing(client.connect()) as connection:
            for path, name in itertools.product(paths, labels.split()):
                connection.request("GET", f"{path}?fieldSelector={name}=x&resourceVersion=0", headers=client.headers)
                (response := connection.getresponse()).read()
                yield (path, name), response.status

    wanted, got = (dict(codes(client)) for client in clients)
    assert set(wanted.values()) == {200, 400}
    assert got == wanted


def as_one_user(kubeconfig):
    """A signing request records who made it, and the two servers' administrators differ."""
    config = yaml.safe_load(kubeconfig.read_bytes())
    config["users"][0]["user"] |= {"as": "someone", "as-groups": ["system:masters"]}
    (copy := kubeconfig.with_name("impersonating")).write_text(yaml.safe_dump(config))
    return copy


@pytest.mark.timeout(600)
def test_apidiff_agrees_on_manifests_that_set_every_field(servers):
    kubeconfigs = [as_one_user(server.kubeconfig) for server in servers]
    command = [sys.executable, TOOLS / "apidiff", *kubeconfigs, ROOT / "tests/manifests/every_field"]
    done = subprocess.run([*command, "--mistakes=4", "--at-least=98"], capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
