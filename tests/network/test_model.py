"""What Services and pods should get, before any of it reaches the kernel."""

import re
from ipaddress import IPv4Address, IPv4Network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.network.pods import AddressPool
from kubette.network.ruleset import Backend, Frontend, Protocol, Ruleset
from kubette.network.services import routes_of

CIDR = IPv4Network("10.96.0.0/16")


def service(*ports, **spec):
    return {"metadata": {"name": "web"}, "spec": {"clusterIP": "10.96.0.9", "ports": list(ports), **spec}}


def endpoint_slice(ports, *endpoints):
    return {"addressType": "IPv4", "ports": ports, "endpoints": list(endpoints)}


def endpoint(address, node="a", **conditions):
    return {"addresses": [address], "nodeName": node, "conditions": conditions}


def routes(obj, *slices):
    return {
        f"{frontend.protocol.name} {frontend.port}": [f"{address}:{port}" for address, port in backends]
        for frontend, backends in routes_of(obj, slices, "a").items()
    }


def test_each_slice_resolves_a_named_port_for_its_own_endpoints():
    web = service({"name": "http", "port": 80, "targetPort": "web"}, {"name": "dns", "port": 53, "protocol": "UDP"})
    old = endpoint_slice([{"name": "http", "port": 8080}], endpoint("10.0.0.1"))
    new_ports = [{"name": "http", "port": 9090}, {"name": "dns", "port": 5353, "protocol": "UDP"}]
    new = endpoint_slice(new_ports, endpoint("10.0.0.2"))
    assert routes(web, old, new, old) == {"TCP 80": ["10.0.0.1:8080", "10.0.0.2:9090"], "UDP 53": ["10.0.0.2:5353"]}


def test_which_endpoints_serve():
    def chosen(*endpoints, **spec):
        return routes(service({"port": 80}, **spec), endpoint_slice([{"port": 1}], *endpoints)).get("TCP 80")

    ready, unready = endpoint("10.0.0.1", ready=True), endpoint("10.0.0.2", ready=False)
    draining = endpoint("10.0.0.3", ready=False, serving=True, terminating=True)
    assert chosen(ready, unready, draining) == ["10.0.0.1:1"]
    assert chosen(unready, draining) == ["10.0.0.3:1"]
    assert chosen(ready, endpoint("10.0.0.4", node="b"), internalTrafficPolicy="Local") == ["10.0.0.1:1"]
    assert chosen(endpoint("10.0.0.1 }; flush ruleset"), endpoint("127.0.0.1"), endpoint("::1")) == []
    assert chosen(ready, clusterIP="None") is None


def apply(script, kernel):
    """Play a script's elements on a dict, as strictly as the kernel would."""
    for verb, name, texts in re.findall(r"^(add|delete) element ip kubette (\w+) { (.*) }$", script, re.MULTILINE):
        for key, _, value in (text.partition(" : ") for text in texts.split(", ")):
            assert ((name, key) in kernel) == (verb == "delete")
            if verb == "add":
                kernel[name, key] = value
            else:
                del kernel[name, key]
    return kernel


addresses = st.integers(1, 3).map(IPv4Address)
frontends = st.builds(Frontend, addresses, st.sampled_from(Protocol), st.just(80))
backends = st.lists(st.builds(Backend, addresses, st.integers(1, 2)), unique=True, max_size=3).map(tuple)
changes = st.tuples(st.sampled_from("abc"), st.dictionaries(frontends, backends, max_size=3))


@given(st.lists(st.lists(changes, max_size=3), max_size=6))
def test_changes_add_up_to_the_table_that_a_fresh_start_makes(batches):
    ruleset, kernel = Ruleset(CIDR), {}
    for batch in batches:
        for owner, wanted in batch:
            ruleset.set_routes(owner, wanted)
        apply(ruleset.next_script(), kernel)
    ruleset.start_over()
    assert apply(ruleset.next_script(), {}) == kernel
    for owner in "abc":
        ruleset.set_routes(owner, {})
    assert apply(ruleset.next_script(), kernel) == {}


def test_a_script_names_only_what_changed():
    ruleset = Ruleset(CIDR)

    def put(number, port):
        ruleset.set_routes(number, {Frontend(CIDR[number], Protocol.TCP, 80): (Backend(IPv4Address(number), port),)})

    for number in range(100):
        put(number, 1)
    ruleset.next_script()
    put(5, 1)
    assert ruleset.next_script() == ""
    put(5, 2)
    assert ruleset.next_script().splitlines() == [
        "delete element ip kubette backends { 10.96.0.5 . 6 . 80 . 0 }",
        "add element ip kubette backends { 10.96.0.5 . 6 . 80 . 0 : 0.0.0.5 . 2 }",
    ]


def test_addresses_go_round_and_run_out():
    pool = AddressPool()
    with pytest.raises(OSError, match="no IPv4 podCIDR"):
        pool.take()
    pool.range = IPv4Network("10.0.0.8/29")
    pool.mark_used(IPv4Address("10.0.0.11"))
    pool.release(pool.take())
    assert [int(pool.take()) & 255 for _ in range(4)] == [13, 14, 10, 12]
    with pytest.raises(OSError, match="no IP addresses available"):
        pool.take()
