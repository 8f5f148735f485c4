"""NetworkPolicy on real packets, against a plain model of its rules."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address, ip_network
from typing import NamedTuple

import pytest

from tests.e2e.real.network.shell import addresses_of, shell_archive, shell_pod
from tests.e2e.real.targets import Wishes
from tests.e2e.scenario import Scenario

pytestmark = pytest.mark.not_on_reference("it enforces no policy")

PORTS = [("TCP", 80), ("TCP", 81), ("TCP", 90), ("UDP", 80)]
# Nothing need listen: a refusal shows that a packet arrived, and silence that it was dropped.
PROBE = """
probe() {
    if [ $1 = TCP ]; then
        read -t 1 < <({ : 3<>/dev/tcp/$2/$3; echo; } 2>&1) && echo "$*"
        kill $! 2>/dev/null
    else
        exec 3<>/dev/udp/$2/$3; echo >&3; read -t 1 -N 1 <&3 2>/dev/null
        (($? > 128)) || echo "$*"
    fi
}
"""


@pytest.fixture(scope="module")
def wishes(tmp_path_factory):
    ranges = ("--service-cidr=10.96.0.0/16,fd00:96::/108", "--pod-cidr=10.244.0.0/16,fd00:244::/56")
    return Wishes(nodes=2, flags=ranges, images=(shell_archive(tmp_path_factory),))


class Pod(NamedTuple):
    namespace: str
    namespace_labels: dict
    name: str
    labels: dict
    addresses: list
    web_port: int


def selects(selector, labels):
    tests = {
        "In": lambda key, values: labels.get(key) in values,
        "NotIn": lambda key, values: labels.get(key) not in values,
        "Exists": lambda key, _: key in labels,
        "DoesNotExist": lambda key, _: key not in labels,
    }
    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        tests[each["operator"]](each["key"], each.get("values")) for each in selector.get("matchExpressions", ())
    )


def is_peer(peer, home, other, address):
    if block := peer.get("ipBlock"):
        inside = [ip_address(address) in ip_network(cidr) for cidr in (block["cidr"], *block.get("except", ()))]
        return inside[0] and not any(inside[1:])
    there = (
        selects(peer["namespaceSelector"], other.namespace_labels)
        if "namespaceSelector" in peer
        else other.namespace == home
    )
    return there and selects(peer.get("podSelector", {}), other.labels)


def is_port(port, server, protocol, number):
    if port.get("protocol", "TCP") != protocol:
        return False
    if isinstance(port.get("port"), str):
        return (port["port"], protocol, number) == ("web", "TCP", server.web_port)
    return "port" not in port or port["port"] <= number <= port.get("endPort", port["port"])


def model_allows(policies, client, server, family, protocol, number):
    def side(direction, peers, subject, other):
        specs = [
            spec
            for home, spec in policies
            if home == subject.namespace and direction in spec and selects(spec["podSelector"], subject.labels)
        ]
        return not specs or any(
            (
                peers not in rule
                or any(is_peer(each, subject.namespace, other, other.addresses[family]) for each in rule[peers])
            )
            and ("ports" not in rule or any(is_port(each, server, protocol, number) for each in rule["ports"]))
            for spec in specs
            for rule in spec[direction]
        )

    return client == server or (side("egress", "to", client, server) and side("ingress", "from", server, client))


def policy(name, spec, namespace=None):
    types = [each.title() for each in ("ingress", "egress") if each in spec]
    metadata = {"name": name, "namespace": namespace}
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": metadata,
        "spec": spec | {"policyTypes": types},
    }


def labelled(**labels):
    return {"matchLabels": labels}


def expression(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def reached(k8s, client, targets):
    """Those of the (protocol, address, port) that a pod's packets get to."""
    lines = {" ".join(map(str, each)): each for each in targets}
    script = PROBE + "".join(f"probe {line} &\n" for line in lines) + "wait"
    return {lines[line] for line in k8s.kubectl("exec", client, "--", "bash", "-c", script).splitlines()}


@pytest.mark.conformance("sig-network", "NetworkPolicies allow exactly the traffic that they describe")
def test_the_reachability_table_follows_the_model(k8s):
    nodes, spaces, fronts = itertools.cycle([*k8s.nodes(), *reversed(k8s.nodes())]), {}, {}
    x, y, z = names = [f"{k8s.namespace}-{each}" for each in "xyz"]
    for name in names:
        k8s.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": name[-1]}}})
        space = spaces[name] = Scenario(k8s, name, k8s.clean_up)
        space.wait("serviceaccounts", "default")
        for app, port in (("a", 80), ("b", 81)):
            container = {"ports": [{"name": "web", "containerPort": port}]}
            space.create(shell_pod(app, {"app": app}, container=container, nodeName=next(nodes)))
        spec = {"selector": {"app": "b"}, "ports": [{"port": 8000, "targetPort": "web"}]}
        made = space.create({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "b"}, "spec": spec})
        fronts[name] = made["spec"]["clusterIP"]

    def look(namespace, name):
        running, labels = spaces[namespace].wait_ready(name), k8s.get("namespaces", namespace)["metadata"]["labels"]
        web_port = running["spec"]["containers"][0]["ports"][0]["containerPort"]
        return Pod(namespace, labels, name, running["metadata"]["labels"], addresses_of(running), web_port)

    def check(policies):
        pods = [look(namespace, name) for namespace in names for name in "ab"]
        assert {len(each.addresses) for each in pods} == {2}
        targets = {
            (protocol, address, port): (server, family, protocol, port)
            for server in pods
            for family, address in enumerate(server.addresses)
            for protocol, port in PORTS
        } | {("TCP", fronts[each.namespace], 8000): (each, 0, "TCP", 81) for each in pods if each.name == "b"}
        allowed = [{probe for probe, meant in targets.items() if model_allows(policies, each, *meant)} for each in pods]
        assert 0 < sum(map(len, allowed)) < len(pods) * len(targets)

        def wrong(client, wanted):
            got = reached(spaces[client.namespace], client.name, targets)
            return [(client.namespace, client.name, cell, cell in got) for cell in got ^ wanted]

        with ThreadPoolExecutor(len(pods)) as pool:
            k8s.eventually(lambda: [*itertools.chain(*pool.map(wrong, pods, allowed))], lambda cells: not cells)

    def enforce(policies):
        for space in spaces.values():
            space.call("DELETE", space.path("networkpolicies"))
        for number, (home, spec) in enumerate(policies):
            spaces[home].create(policy(f"p{number}", spec))
        check(policies)

    selectors = [
        (x, {"podSelector": {}, "ingress": []}),
        (x, {"podSelector": labelled(app="a"), "ingress": [{"from": [{"podSelector": labelled(app="b")}]}]}),
        (
            x,
            {
                "podSelector": {},
                "ingress": [
                    {
                        "from": [{"namespaceSelector": labelled(team="y"), "podSelector": labelled(app="a")}],
                        "ports": [{"port": "web"}],
                    },
                    {
                        "from": [{"namespaceSelector": expression("team", "NotIn", "x", "y")}],
                        "ports": [{"protocol": "UDP"}],
                    },
                ],
            },
        ),
        (
            y,
            {
                "podSelector": expression("app", "In", "b"),
                "egress": [
                    {
                        "to": [{"namespaceSelector": {}, "podSelector": expression("new", "DoesNotExist")}],
                        "ports": [{"port": "web"}],
                    },
                    {"to": [{"podSelector": {}}, {"namespaceSelector": labelled(team="z")}], "ports": [{"port": 90}]},
                ],
            },
        ),
        (
            z,
            {
                "podSelector": expression("app", "Exists"),
                "ingress": [{"ports": [{"port": 81, "endPort": 90}]}],
                "egress": [{}],
            },
        ),
    ]
    enforce(selectors)

    spaces[y].patch("pods", "a", {"metadata": {"labels": {"app": "c", "new": "yes"}}})
    k8s.patch("namespaces", z, {"metadata": {"labels": {"team": "y"}}})
    check(selectors)

    def blocks(inside, *outside):
        hosts = [ip_network(address) for each in outside for address in look(*each).addresses]
        return [
            {
                "ipBlock": {
                    "cidr": str(wide),
                    "except": [str(each) for each in hosts * 2 if each.version == wide.version],
                }
            }
            for wide in (ip_network(address).supernet(16) for address in look(*inside).addresses)
        ]

    enforce(
        [
            (x, {"podSelector": {}, "egress": [{"to": blocks((x, "a"), (y, "b"), (z, "a"))}]}),
            (
                y,
                {
                    "podSelector": labelled(app="b"),
                    "ingress": [{"from": blocks((y, "a"), (z, "b")), "ports": [{"port": 81}]}],
                },
            ),
            (z, {"podSelector": labelled(app="a"), "egress": [], "ingress": []}),
        ]
    )


def test_a_new_pod_is_covered_from_its_first_packet_and_its_probes_pass(k8s):
    first, last = k8s.nodes()[0], k8s.nodes()[-1]
    k8s.create(shell_pod("outsider", nodeName=first))
    k8s.create(shell_pod("friend", {"app": "friend"}, nodeName=last))
    outsider, friend = (addresses_of(k8s.wait_ready(name))[0] for name in ("outsider", "friend"))
    only_friend = [{"to": [{"podSelector": labelled(app="friend")}]}]
    k8s.create(policy("closed", {"podSelector": labelled(app="new"), "ingress": [], "egress": only_friend}))
    # An init container runs before the pod's status has an address. One UDP packet is never sent again.
    probes = f"probe UDP {outsider} 80 & probe UDP {friend} 80 & wait"
    server = {"command": ["httpd", "-f"], "readinessProbe": {"tcpSocket": {"port": 80}, "periodSeconds": 1}}
    new = shell_pod("new", {"app": "new"}, container=server, nodeName=first, terminationGracePeriodSeconds=0)
    image = new["spec"]["containers"][0]["image"]
    new["spec"]["initContainers"] = [
        {"name": "first", "image": image, "command": ["bash", "-c", PROBE.replace("-t 1", "-t 3") + probes]}
    ]
    k8s.create(new)
    address = addresses_of(k8s.wait_ready("new"))[0]
    assert k8s.kubectl("logs", "new", "--container=first") == f"UDP {friend} 80\n"
    assert reached(k8s, "outsider", [("TCP", address, 80), ("TCP", friend, 80)]) <= {("TCP", friend, 80)}


def test_dns_is_allowed_as_if_it_ran_in_kube_system(k8s):
    system = labelled(**{"kubernetes.io/metadata.name": "kube-system"})
    name_server = {"namespaceSelector": system, "podSelector": labelled(**{"k8s-app": "kube-dns"})}
    egress = {
        "by-pod": [{"to": [name_server], "ports": [{"port": "dns-tcp"}]}],
        "by-namespace": [{"to": [{"namespaceSelector": system}]}],
        "by-port": [{"ports": [{"port": 53}]}],
        "other-pod": [{"to": [name_server | {"podSelector": labelled(app="other")}]}],
        "nothing": [],
    }
    for name, rules in egress.items():
        k8s.create(policy(name, {"podSelector": labelled(app=name), "egress": rules}))
        k8s.create(shell_pod(name, {"app": name}))

    name_servers = [("TCP", "10.96.0.10", 53), ("TCP", "fd00:96::a", 53)]

    def gets_through(name):
        # The server's own port on the node must be no way round.
        node = k8s.wait_ready(name)["status"]["hostIP"]
        return reached(k8s, name, [*name_servers, ("TCP", node, 10053)])

    wanted = [set(name_servers)] * 3 + [set()] * 2
    with ThreadPoolExecutor() as pool:
        k8s.eventually(lambda: list(pool.map(gets_through, egress)), wanted.__eq__)
