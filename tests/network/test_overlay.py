"""What a machine believes of other Nodes. tests/cluster/test_across_machines.py sends the packets."""

from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.network.overlay import format_end, new_end, parse_end, wanted_routes
from kubette.rules.machines import OVERLAY

OWN, FAR, OTHER = map(parse_end, ("192.0.2.1:8472/5001", "192.0.2.2:8472/5002", "192.0.2.3:8472/5003"))
RANGES = [ip_network(each) for each in ("10.244.0.0/16", "172.30.0.0/16", "fd00::/56")]


def node(name, end, address, *cidrs, day=1):
    meta = {"name": name, "annotations": {OVERLAY: end}, "creationTimestamp": f"2030-01-0{day}T00:00:00Z"}
    status = {"addresses": [{"type": "InternalIP", "address": address}]}
    return {"metadata": meta, "spec": {"podCIDRs": list(cidrs)}, "status": status}


def routes(*nodes):
    here = node("here", "192.0.2.1:8472/4999", "172.30.0.2", "10.244.0.0/24", day=9)
    return {str(to): end for to, end in wanted_routes([*nodes, here], OWN, ["here"], RANGES).items()}


def test_a_node_gets_its_ranges_and_addresses_but_not_those_of_a_local_or_an_older_one():
    far = node("far", format_end(FAR), "172.30.128.2", "10.244.1.0/24", "fd00:0:0:1::/64")
    late = node("late", format_end(OTHER), "172.30.128.2", "10.244.0.0/24", "10.244.2.0/24", day=2)
    expected = dict.fromkeys(("172.30.128.2/32", "10.244.1.0/24", "fd00:0:0:1::/64"), FAR)
    assert routes(late, far) == expected | {"10.244.2.0/24": OTHER}


@pytest.mark.parametrize("address", ["10.244.0.7", "10.244.1.7"])
def test_a_node_cannot_take_one_address_out_of_anothers_range(address):
    far = node("far", format_end(FAR), "", "10.244.1.0/24")
    assert routes(far, node("late", format_end(OTHER), address, day=2)) == {"10.244.1.0/24": FAR}


def test_nothing_outside_the_clusters_ranges_is_routed():
    assert not routes(node("far", format_end(FAR), "192.0.2.2", "0.0.0.0/0", "10.244.0.0/15", "::/0"))


@pytest.mark.parametrize(
    "end", ["", "far:1/2", "192.0.2.2:53/7", "192.0.2.2:8472/16777216", "224.0.0.1:8472/7", "[::2]:8472/7"]
)
def test_an_end_that_cannot_be_used_is_passed_over(end):
    assert not routes(node("far", end, "172.30.128.2", "10.244.1.0/24"))


@given(st.ip_addresses(network="192.0.2.0/24") | st.ip_addresses(network="2001:db8::/32"), st.integers(1024, 65535))
def test_an_end_reads_back(host, port):
    assert parse_end(format_end(end := new_end(str(host), port))) == end


def test_an_end_with_a_zone_is_not_used():
    assert parse_end("[2001:db8::1%\0]:8472/5001") is None
