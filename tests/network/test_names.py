"""The name server's answers to odd questions, and the objects that DNS and the Ingress rest on."""

import asyncio
from ipaddress import IPv4Network, IPv6Network

import dns.message
import dns.rcode
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubette.api.ids import ENDPOINT_SLICES, INGRESS_CLASSES, INGRESSES, NAMESPACES, NODES, SECRETS, SERVICES
from kubette.api.objects import Key
from kubette.api.request import User
from kubette.api.status import Forbidden
from kubette.base.tasks import Tasks
from kubette.cluster.identities import SERVICE_PROXY
from kubette.control.cache import Cache
from kubette.network.dns.answers import Resolver
from kubette.network.dns.forwarding import Forwarder
from kubette.network.dns.zone import Zone
from kubette.node.node_status import RUNTIME_ANNOTATION
from kubette.rules.cluster_network import DNS_SERVICE, INGRESS_CONTROLLER, is_default_class
from kubette.rules.machines import NETWORK_GROUP

QUESTION = dns.message.make_query("dns-version.cluster.local", "TXT", use_edns=0, id=1).to_wire()
REAL_NODE = {"metadata": {"name": "real", "annotations": {RUNTIME_ANNOTATION: "oci"}}}


def service(name, **spec):
    return {"metadata": {"name": name, "namespace": "default"}, "spec": {"ports": [{"port": 80}], **spec}}


@settings(max_examples=200)
@given(st.dictionaries(st.integers(0, len(QUESTION) - 1), st.integers(0, 255), max_size=4), st.integers(0, 99))
def test_a_damaged_question_gets_a_sound_answer_or_none(damage, length):
    wire = bytes(damage.get(at, byte) for at, byte in enumerate(QUESTION))[:length]
    resolver = Resolver(Zone("cluster.local", DNS_SERVICE, Cache(), Cache(), Cache()), {}, Forwarder(list))
    answer = asyncio.run(resolver.answer(wire, tcp=False))
    assert (answer is None) == (len(wire) < 12 or wire[2] >= 128)
    assert answer is None or dns.message.from_wire(answer).id == int.from_bytes(wire[:2])


async def test_another_domain_a_loop_of_aliases_and_no_resolver(api):
    for name, other in ("ab", "ba"):
        await api.client.create(
            SERVICES, service(name, type="ExternalName", externalName=f"{other}.default.svc.k8s.test")
        )
    await api.client.create(SERVICES, service("out", type="ExternalName", externalName="example.test."))
    await api.client.create(SERVICES, service("long", type="ExternalName", externalName=f"{'x' * 64}.test"))
    async with Tasks() as tasks:
        informers = api.running.plane.context(SERVICE_PROXY, "test", tasks).informers
        zone = Zone("k8s.test", DNS_SERVICE, *(informers[each] for each in (SERVICES, ENDPOINT_SLICES, NAMESPACES)))
        await informers.synced()

        async def ask(name):
            question = dns.message.make_query(name, "A").to_wire()
            answer = dns.message.from_wire(await Resolver(zone, {}, Forwarder(list)).answer(question, tcp=False))
            return [str(each[0]) for each in answer.answer] or dns.rcode.to_text(answer.rcode())

        assert await ask("kubernetes.default.svc.k8s.test") == ["10.96.0.1"]
        assert await ask(r"kubernetes\.default.svc.k8s.test") == "NXDOMAIN"
        assert await ask("out.default.svc.k8s.test") == ["example.test."]
        assert await ask("long.default.svc.k8s.test") == "SERVFAIL"
        assert await ask("a.default.svc.k8s.test") == await ask("kubernetes.default.svc.cluster.local") == "SERVFAIL"


async def test_the_dns_service_comes_with_a_real_node_and_gives_way_to_an_older_one(start_cluster):
    cluster = await start_cluster(nodes=1, service_cidrs=(IPv4Network("10.9.0.0/24"), IPv6Network("fd00:9::/112")))
    client = cluster.client
    await client.create(SERVICES, service("older", clusterIP="10.9.0.10"))
    await cluster.settle()
    assert (await client.find(SERVICES, DNS_SERVICE), await client.list(INGRESS_CLASSES)) == (None, [])

    await client.create(NODES, REAL_NODE)
    await cluster.settle()
    assert (await client.get(SERVICES, DNS_SERVICE))["spec"]["clusterIP"] not in ("10.9.0.10", "None")
    await client.delete(SERVICES, Key("default", "older"))
    await client.delete(SERVICES, DNS_SERVICE)
    await cluster.settle()
    assert (await client.get(SERVICES, DNS_SERVICE))["spec"]["clusterIPs"] == ["10.9.0.10", "fd00:9::a"]


async def test_the_built_in_class_yields_to_an_older_default_and_stays_deleted(start_cluster):
    cluster = await start_cluster(nodes=0)
    client, annotations = cluster.client, {"ingressclass.kubernetes.io/is-default-class": "true"}
    await client.create(
        INGRESS_CLASSES,
        {"metadata": {"name": "own", "annotations": annotations}, "spec": {"controller": "example.test/own"}},
    )
    await client.create(NODES, REAL_NODE)
    await cluster.settle()
    assert not is_default_class(await client.get(INGRESS_CLASSES, Key("", "kubette")))
    await client.delete(INGRESS_CLASSES, Key("", "kubette"))
    await cluster.settle()
    assert not await client.find(INGRESS_CLASSES, Key("", "kubette"))


@pytest.mark.parametrize("user", [SERVICE_PROXY, User("kubette:network:far", (NETWORK_GROUP,))])
async def test_a_network_reads_only_the_certificates_that_it_serves(api, user):
    await api.client.create(INGRESS_CLASSES, {"metadata": {"name": "ours"}, "spec": {"controller": INGRESS_CONTROLLER}})
    for name in ("ours", "theirs"):
        backend = {"service": {"name": "web", "port": {"number": 80}}}
        spec = {"ingressClassName": name, "defaultBackend": backend, "tls": [{"secretName": name}]}
        await api.client.create(INGRESSES, {"metadata": {"name": name, "namespace": "default"}, "spec": spec})
    network, stranger = (api.running.plane.client(each, "test") for each in (user, User("stranger")))
    assert await network.list(SECRETS, "default", fields="metadata.name=ours") == []
    for client, namespace, fields in (
        (stranger, "default", "metadata.name=ours"),
        (network, "default", "metadata.name=theirs"),
        (network, "kube-system", "metadata.name=ours"),
        (network, "", "metadata.name=ours"),
        (network, "default", ""),
    ):
        with pytest.raises(Forbidden):
            await client.list(SECRETS, namespace, fields=fields)
