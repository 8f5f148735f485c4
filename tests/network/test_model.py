"""What Services and pods should get, before any of it reaches the kernel."""

import re
from ipaddress import IPv4Address, IPv4Network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.network.frontends import Backend, Frontend, Place, Protocol, Route, host_ports, routes_of
from kubette.network.pods import AddressPool
from kubette.network.ruleset import Ruleset

CIDR = IPv4Network("10.96.0.0/16")


def service(*ports, **spec):
    return {"metadata": {"name": "web"}, "spec": {"clusterIP": "10.96.0.9", "ports": list(ports), **spec}}


def endpoint_slice(ports, *endpoints):
    return {"addressType": "IPv4", "ports": ports, "endpoints": list(endpoints)}


def endpoint(address, node="a", **conditions):
    return {"addresses": [address], "nodeName": node, "conditions": conditions}


def routes(obj, *slices):
    return {
        f"{frontend.protocol.name} {frontend.port}": [f"{address}:{port}" for address, port in route.backends]
        for frontend, route in routes_of(obj, slices, Place("a", "east")).items()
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


def test_hints_count_only_when_all_have_them_and_one_is_for_here():
    def chosen(*zones):
        hinted = [
            endpoint(f"10.0.0.{number}") | ({"hints": {"forZones": [{"name": zone}]}} if zone else {})
            for number, zone in enumerate(zones, 1)
        ]
        return len(routes(service({"port": 80}), endpoint_slice([{"port": 1}], *hinted))["TCP 80"])

    assert (chosen("east", "west"), chosen("east", "west", ""), chosen("north", "west")) == (1, 3, 2)


@pytest.mark.parametrize(
    ("host_ip", "answers_on"),
    [
        ("", "172.30.0.2 127.0.0.1"),
        ("0.0.0.0", "172.30.0.2 127.0.0.1"),
        ("127.0.0.5",) * 2,
        ("192.0.2.1", ""),
        ("::", ""),
    ],
)
def test_a_host_port_is_only_on_addresses_of_the_node(host_ip, answers_on):
    ports = [{"containerPort": 1, "hostPort": 2, "hostIP": host_ip}]
    pod = {"spec": {"containers": [{"ports": ports}]}, "status": {"podIPs": [{"ip": "10.0.0.1"}]}}
    found = host_ports(pod, Place("a", addresses=(IPv4Address("172.30.0.2"),)))
    assert [str(frontend.address) for frontend in found] == answers_on.split()


def apply(scripts, kernel):
    """Play the elements of scripts on a dict, as strictly as the kernel would. Choosers and guards are spelt out."""
    for script in scripts:
        for verb, name, texts in re.findall(r"^(add|delete) element inet kubette (\w+) { (.*) }$", script, re.M):
            for key, _, value in (text.partition(" : ") for text in texts.split(", ")):
                assert ((name, key) in kernel) == (verb == "delete")
                if verb == "delete":
                    del kernel[name, key]
                elif name == "choosers4":
                    kernel[name, key] = re.findall(rf"^add rule inet kubette chooser{key} (.*)", script, re.M)
                else:
                    kernel[name, key] = kernel["choosers4", value] if name in ("services4", "outside4") else value
    allowed = [key.split(" . ") for name, key in kernel if name == "allowed4"]
    guards = {value: set() for (name, _), value in kernel.items() if name == "guarded4"}
    for guard, source in allowed:
        guards[guard].add(source)
    shown = {key: value for key, value in kernel.items() if key[0] not in ("choosers4", "allowed4")}
    return {key: guards[value] if key[0] == "guarded4" else value for key, value in shown.items()}


addresses = st.integers(1, 3).map(IPv4Address)
frontends = st.builds(Frontend, addresses, st.sampled_from(Protocol), st.just(80))
backends = st.lists(st.builds(Backend, addresses, st.integers(1, 2)), unique=True, max_size=3).map(tuple)
sources = st.sampled_from([None, (), (CIDR,)])
flags = st.booleans()
any_route = st.builds(Route, backends, st.none() | backends, flags, flags, st.integers(0, 1), sources, flags)
changes = st.tuples(st.sampled_from("abc"), st.dictionaries(frontends, any_route, max_size=3))


@given(st.lists(st.lists(changes, max_size=3), max_size=6), st.sampled_from([None, 4]))
def test_changes_add_up_to_the_table_that_a_fresh_start_makes(batches, most_elements):
    ruleset, kernel = Ruleset([CIDR], [], most_elements), {}
    for batch in batches:
        for owner, wanted in batch:
            ruleset.set_routes(owner, wanted)
        apply(ruleset.next_changes().scripts, kernel)
    ruleset.start_over()
    assert apply(ruleset.next_changes().scripts, fresh := {}) == apply([], kernel)
    for owner in "abc":
        ruleset.set_routes(owner, {})
    assert apply(ruleset.next_changes().scripts, fresh) == {}


def test_a_script_names_only_what_changed():
    ruleset = Ruleset([CIDR], [])

    def put(number, port):
        route = Route((Backend(IPv4Address(number), port),))
        ruleset.set_routes(number, {Frontend(CIDR[number], Protocol.UDP, 80): route})

    for number in range(100):
        put(number, 1)
    ruleset.next_changes()
    put(5, 1)
    assert ruleset.next_changes() == ([], {})
    put(5, 2)
    (script,), stale = ruleset.next_changes()
    assert re.findall(r"10\.96\.0\.\d+", script) == ["10.96.0.5"] * 4
    assert stale == {(CIDR[5], Protocol.UDP, 80): {(IPv4Address(5), 2)}}


def test_an_external_ip_does_not_take_a_cluster_ip():
    ruleset, place = Ruleset([CIDR], []), Place("a")
    owner, thief = service({"port": 80}), service({"port": 80}, clusterIP="10.96.0.8", externalIPs=["10.96.0.9"])
    for number, each in enumerate((owner, thief), 1):
        ruleset.set_routes(
            number, routes_of(each, [endpoint_slice([{"port": 1}], endpoint(f"10.0.0.{number}"))], place)
        )
    table = apply(ruleset.next_changes().scripts, {})
    assert [to for (name, key), to in table.items() if name == "backends4" and "0.9 " in key] == ["10.0.0.1 . 1"]


def test_no_balancer_gets_the_source_ranges_of_another():
    ruleset, alike = Ruleset([CIDR], []), ("10.91.118.41/32", "10.242.62.87/32")  # They have the same CRC.
    for port, source in enumerate(alike):
        ruleset.set_routes(port, {Frontend(CIDR[1], Protocol.TCP, port): Route((), sources=(IPv4Network(source),))})
    table = apply(ruleset.next_changes().scripts, {})
    assert [sources for (name, _), sources in table.items() if name == "guarded4"] == [{each} for each in alike]


def test_addresses_go_round_and_run_out():
    pool = AddressPool()
    with pytest.raises(OSError, match="no podCIDR"):
        pool.take()
    pool.range = IPv4Network("10.0.0.8/29")
    pool.mark_used(IPv4Address("10.0.0.11"))
    pool.release(pool.take())
    assert [int(pool.take()) & 255 for _ in range(4)] == [13, 14, 10, 12]
    with pytest.raises(OSError, match="no IP addresses available"):
        pool.take()
