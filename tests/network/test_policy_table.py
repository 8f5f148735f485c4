"""The policy table, in the kernel of a private network."""

import json
import subprocess
from ipaddress import ip_address

from hypothesis import given, settings
from hypothesis import strategies as st

from kubette.network.policy.enforcer import LINES_WITHOUT_ROOT
from kubette.network.policy.model import Member, policy_of
from kubette.network.policy.table import PolicyTable
from tests.support.programs import require

labels = st.dictionaries(st.just("app"), st.sampled_from("ab"))
selectors = st.fixed_dictionaries({"matchLabels": labels})
blocks = st.sampled_from(
    [{"cidr": "::/0", "except": ["fd00::/8", "fd00::/64"]}, {"cidr": "010.0.0.9/8", "except": ["10.1.0.0/16"] * 2}]
)
peers = st.fixed_dictionaries({"podSelector": selectors}, optional={"namespaceSelector": selectors})
ports = st.sampled_from([{"port": "web"}, {"protocol": "SCTP"}, {"port": 1, "endPort": 65535}, {"port": 80}])
rules = st.lists(
    st.tuples(st.lists(peers | st.fixed_dictionaries({"ipBlock": blocks}), max_size=2), st.lists(ports, max_size=2)),
    max_size=2,
)
spaces = st.sampled_from("xy")


def policy(namespace, selector, ingress, egress):
    spec = {
        "podSelector": selector,
        "policyTypes": ["Ingress", *(["Egress"] if egress else [])],
        "ingress": [{"from": peers, "ports": ports} for peers, ports in ingress],
        "egress": [{"to": peers, "ports": ports} for peers, ports in egress],
    }
    return policy_of({"metadata": {"namespace": namespace}, "spec": spec})


def member(namespace, labels, number, here):
    addresses = ip_address("10.0.0.0") + number, ip_address("fd00::") + number
    return Member(namespace, labels, addresses, frozenset({("web", 6, 80)}), here)


changes = st.one_of(
    st.tuples(st.just("policy"), st.integers(0, 2), st.none() | st.builds(policy, spaces, selectors, rules, rules)),
    st.tuples(
        st.just("member"),
        st.integers(0, 3),
        st.none() | st.builds(member, spaces, labels, st.integers(1, 3), st.booleans()),
    ),
    st.tuples(st.just("namespace"), spaces, st.none() | labels),
)


def nft(script, *words):
    command = [require("nft"), *(words or ("-f", "-"))]
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def in_kernel():
    found = set()
    for entry in json.loads(nft("", "--json", "list", "ruleset"))["nftables"][1:]:
        ((kind, fields),) = entry.items()
        elements = sorted(map(json.dumps, fields.pop("elem", ())))
        found.add(json.dumps([kind, fields | {"handle": 0}, elements]))
    return found


@settings(max_examples=15)
@given(batches=st.lists(st.lists(changes, min_size=3, max_size=6), min_size=2, max_size=4))
def test_changes_leave_the_table_that_a_new_start_would(isolated, batches):
    table = PolicyTable()
    for batch in batches:
        for kind, key, value in batch:
            getattr(table, f"set_{kind}")(key, value)
        for script in table.next_scripts():
            nft(script)
    assert not table.next_scripts()
    step_by_step = in_kernel()
    table.start_over()
    nft(*table.next_scripts())
    assert in_kernel() == step_by_step


def many_policies():
    table = PolicyTable()
    rule = [{"podSelector": {}}], [{"port": "web"}, {"port": 443}]
    for number in range(30):
        table.set_policy(number, policy("x", {}, [rule], [rule]))
    for number in range(100):
        table.set_member(number, member("x", {}, number, True))
    return table


def test_a_pod_that_goes_changes_no_rule():
    table = many_policies()
    table.next_scripts()
    table.set_member(7, None)
    (script,) = table.next_scripts()
    assert {tuple(line.split()[:2]) for line in script.splitlines()} == {("delete", "element")}


def test_without_root_a_large_table_goes_in_parts_that_isolate_first(isolated, tmp_path):
    first, *rest = scripts = many_policies().next_scripts(LINES_WITHOUT_ROOT)
    assert "add element inet kubette_policy ingress4" in first
    assert not any("kubette_policy ingress4" in script for script in rest)
    for number, script in enumerate(scripts):
        (tmp_path / f"{number:03}.nft").write_text(script)
    apply_all = f"for each in {tmp_path}/*.nft; do {require('nft')} -f $each || exit; done"
    subprocess.run([require("unshare"), "--map-root-user", "--net", "sh", "-c", apply_all], check=True)
