"""Whatever the API accepts, nft accepts: one element that it refused would hold up every Service or policy."""

import json
import subprocess
from ipaddress import ip_address, ip_network

from kubette.network.frontends import Place, routes_of
from kubette.network.policy.enforcer import LINES_WITHOUT_ROOT
from kubette.network.policy.model import policy_of
from kubette.network.policy.table import PolicyTable
from kubette.network.ruleset import Ruleset
from kubette.network.services import MOST_ELEMENTS_WITHOUT_ROOT
from tests.support.programs import require

PLACE = Place("node", addresses=(ip_address("192.0.2.1"), ip_address("fd02::1")))
ADDRESSES = ["010.001.0.9", "10.1.0.9", "::ffff:10.1.0.9", "255.255.255.255", "0.0.0.1", "224.1.0.1", "192.0.2.1"]
ADDRESSES += ["::1.2.3.4", "::2", "1::", "0:1:2:3:4:5:6:7", "FD00:0::00001", "ffff:" * 7 + "ffff", "dead:beef::add"]
RANGES = [
    ["0.0.0.0/0", "::/0", "10.0.0.0/8"],
    ["0.0.0.0/1", "128.0.0.0/1", "::/1", "8000::/1"],
    ["010.0.0.9/08", "10.0.0.0/8", "10.1.0.0/16", "11.0.0.0/8", "::ffff:12.0.0.0/104", "::ffff:0:0/97"],
    ["0.0.0.0/32", "255.255.255.255/32", "::/128", "ffff:" * 7 + "ffff/128", "::fffe:0:0/95"],
    ["10.0.0.1/32", "10.0.0.2/31", "10.0.0.4/32", "255.0.0.0/8", "fd00::1/128", "ff00::/8"],
    ["10.0.0.1/32"],
]


def applied(scripts, tmp_path):
    """The ruleset after them, in a user namespace: there a transaction has the least room."""
    for number, script in enumerate(scripts):
        (tmp_path / f"{number:04}.nft").write_text(script)
    steps = f'for each in *.nft; do {require("nft")} -f "$each"; done; {require("nft")} --json list ruleset'
    command = [require("unshare"), "--user", "--map-root-user", "--net", "sh", "-ec", steps]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:600]
    return json.loads(done.stdout)["nftables"]


def sizes(listing):
    sets = (entry.get("set") or entry.get("map") for entry in listing)
    return {each["name"]: len(each["elem"]) for each in sets if each and "elem" in each}


def new_ruleset():
    services, pods = (
        map(ip_network, each) for each in (["10.96.0.0/16", "fd96::/112"], ["10.244.0.0/16", "fd44::/56"])
    )
    return Ruleset(list(services), list(pods), MOST_ELEMENTS_WITHOUT_ROOT)


def routes(number, backends, outside=(), sources=(), affinity=None, ports=(("TCP", 80),)):
    ports = [{"name": f"p{at}", "protocol": protocol, "port": port} for at, (protocol, port) in enumerate(ports)]
    spec = {
        "type": "LoadBalancer",
        "clusterIPs": [f"10.96.0.{number}", f"fd96::{number}"],
        "ports": ports,
        "externalIPs": outside,
        "loadBalancerSourceRanges": sources,
        "sessionAffinity": "ClientIP" if affinity else "None",
        "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": affinity}},
    }
    status = {"loadBalancer": {"ingress": [{"ip": each} for each in outside]}}
    endpoints = [{"addresses": [each]} for each in backends]
    slices = [{"addressType": kind, "ports": ports, "endpoints": endpoints} for kind in ("IPv4", "IPv6")]
    return routes_of({"metadata": {}, "spec": spec, "status": status}, slices, PLACE)


def test_services_with_odd_addresses_come_collide_and_go(tmp_path):
    ruleset, scripts = new_ruleset(), []
    for at, sources in enumerate(RANGES):
        ports = [("TCP", 1), ("SCTP", 65535)][at % 2 :]
        ruleset.set_routes(at % 2, routes(at % 2 + 1, ADDRESSES[at:], ADDRESSES, sources, [1, 86400][at % 2], ports))
        scripts += ruleset.next_changes().scripts
    for owner in (1, 0):
        ruleset.set_routes(owner, {})
        scripts += ruleset.next_changes().scripts
    assert sizes(applied(scripts, tmp_path)).keys() == {"choosers4", "choosers6"}


def test_a_service_may_be_larger_than_a_transaction(tmp_path):
    ruleset, scripts = new_ruleset(), []
    for first in (0, 300):
        ruleset.set_routes(0, routes(1, [f"fd44::1:{at:x}" for at in range(first, first + 1500)]))
        scripts += ruleset.next_changes().scripts
    found = sizes(applied(scripts, tmp_path))
    assert (found["services6"], found["slots6"], found["backends6"]) == (1, 1500, 1500)


def test_many_services_may_each_need_a_chain(tmp_path):
    ruleset = new_ruleset()
    for number in range(1, 121):
        ruleset.set_routes(number, routes(number, ["fd44::1"], affinity=number))
    assert sizes(applied(ruleset.next_changes().scripts, tmp_path))["choosers6"] == 120


def policy_scripts(blocks):
    ports = [{"port": 1, "endPort": 65535}, {"port": 80, "endPort": 80}, {"port": 80}, {"protocol": "SCTP"}]
    spec = {"policyTypes": ["Egress"], "egress": [{"to": [{"ipBlock": each} for each in blocks], "ports": ports}]}
    table = PolicyTable()
    table.set_policy(0, policy_of({"metadata": {"namespace": "x"}, "spec": spec}))
    return table, table.next_scripts(LINES_WITHOUT_ROOT)


def test_policies_with_odd_blocks_come_and_go(tmp_path):
    blocks = [{"cidr": cidr, "except": ranges} for cidr in ("0.0.0.0/0", "::/0") for ranges in RANGES]
    blocks += [{"cidr": cidr} for ranges in RANGES for cidr in ranges]
    blocks += [{"cidr": "10.0.0.0/8", "except": [f"10.{2 * at}.0.0/16" for at in range(20)]}]
    table, scripts = policy_scripts(blocks)
    table.set_policy(0, None)
    assert "p1_" not in json.dumps(applied(scripts + table.next_scripts(LINES_WITHOUT_ROOT), tmp_path))


def test_a_block_may_have_more_exceptions_than_a_transaction_holds(tmp_path):
    exceptions = [f"fd00:{2 * at + 1:x}::/32" for at in range(4000)]
    listing = applied(policy_scripts([{"cidr": "fd00::/16", "except": exceptions}])[1], tmp_path)
    rules = [each["rule"]["expr"] for each in listing if each.get("rule", {}).get("chain") == "p1_egress0_block0"]
    assert sum(len(match["match"]["right"]["set"]) for match, verdict in rules[:-1] if "return" in verdict) == 4000
    assert rules[-1] == [{"jump": {"target": "p1_egress0"}}]
