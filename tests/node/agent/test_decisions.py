import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.node.configs import dns_config, sandbox_config
from kubette.node.environment import expand, service_variables
from kubette.node.lifecycle import Slot, back_off, has_run_its_course, to_start, to_stop
from kubette.node.real_host import unsupported
from kubette.node.references import ConfigError
from kubette.node.resolver import parse_resolv_conf
from kubette.node.runtime import ContainerStatus, DnsConfig, ImageStatus
from kubette.node.security import require_non_root
from tests.support.pods import container, pod

ROLES = {"i": "init", "s": "sidecar", "m": "main", "e": "ephemeral"}


def slots(text):
    """Such as "i:0 s:up m": a role, then up, starting or an exit code, then ! if that was in an earlier sandbox."""
    found = []
    for index, word in enumerate(text.split()):
        role, _, state = word.removesuffix("!").partition(":")
        exited = state.isdigit()
        run = ContainerStatus("id", "", "", 0, "", "", "exited" if exited else "running", 0)
        run = run._replace(exit_code=int(state)) if exited else run if state else None
        here = bool(run) and not word.endswith("!")
        found.append(Slot(container(str(index)), ROLES[role], run, here=here, started=state == "up"))
    return found


def places(chosen):
    return [int(slot.name) for slot in chosen]


@pytest.mark.parametrize(
    ("policy", "state", "due", "over"),
    [
        ("Always", "m m", [0, 1], False),
        ("Always", "i i m", [0], False),
        ("Always", "i:up i m", [], False),
        ("Always", "i:0 i m", [1], False),
        ("Always", "i:1 m", [0], False),
        ("Never", "i:1 m", [], True),
        ("Always", "s:starting i m", [], False),
        ("Always", "s:up i m", [1], False),
        ("Never", "s:1 i:0 m:up", [0], False),
        ("Never", "s:up m:0", [], True),
        ("Never", "m:1 m:up", [], False),
        ("OnFailure", "m:0 m:1", [1], False),
        ("Always", "i:0! s:137! m:137!", [0], False),
        ("Always", "i:0 s:up m:137!", [2], False),
        ("OnFailure", "i:0 m:0! m:137!", [2], False),
        ("Always", "m:up e:1 e", [2], False),
        ("Always", "i:up m e:up", [], False),
    ],
)
def test_what_starts_next(policy, state, due, over):
    subject = pod(restartPolicy=policy)
    assert (places(to_start(subject, slots(state))), has_run_its_course(subject, slots(state))) == (due, over)


@pytest.mark.parametrize(
    ("state", "overdue", "expected"),
    [
        ("s:up s:up m:up m:up", False, [2, 3]),
        ("s:up s:up m:0", False, [1]),
        ("s:up s:up m:up", True, [0, 1, 2]),
        ("s:up i:up m", False, [1]),
        ("i:0 m:0", False, []),
    ],
)
def test_what_stops_next(state, overdue, expected):
    assert places(to_stop(slots(state), overdue=overdue)) == expected


def test_back_off():
    assert [back_off(failures) for failures in (0, 1, 2, 5, 6, 10**6)] == [0, 10, 20, 160, 300, 300]


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$(A)-$(A)", "$(B)-$(B)"),
        ("$$(A)", "$(A)"),
        ("$$$(A)", "$$(B)"),
        ("$(NONE) $A $", "$(NONE) $A $"),
        ("$(A", "$(A"),
        ("$(B)$(A$$", "b$(A$"),
        ("$($(B))", "$($(B))"),
        ("$()", "$()"),
    ],
)
def test_expansion(text, expanded):
    assert expand(text, {"A": "$(B)", "B": "b"}) == expanded


@given(st.text("$()AB "))
def test_doubled_dollars_keep_any_text_as_it_is(text):
    assert expand(text.replace("$", "$$"), {"A": "a"}) == text


def test_service_variables():
    def service(name, address):
        return {"metadata": {"name": name}, "spec": {"clusterIP": address, "ports": [{"port": 53, "protocol": "UDP"}]}}

    assert service_variables([service("headless", "None"), service("my-dns", "fd00::a")]) == {
        "MY_DNS_SERVICE_HOST": "fd00::a",
        "MY_DNS_SERVICE_PORT": "53",
        "MY_DNS_PORT": "udp://[fd00::a]:53",
        "MY_DNS_PORT_53_UDP": "udp://[fd00::a]:53",
        "MY_DNS_PORT_53_UDP_PROTO": "udp",
        "MY_DNS_PORT_53_UDP_PORT": "53",
        "MY_DNS_PORT_53_UDP_ADDR": "fd00::a",
    }


CLUSTER_SEARCHES = ["default.svc.cluster.local", "svc.cluster.local", "cluster.local", "lan"]
MACHINE = DnsConfig(["192.0.2.1"], ["lan"], ["edns0"])


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, DnsConfig(["10.96.0.10"], CLUSTER_SEARCHES, ["ndots:5"])),
        ({"hostNetwork": True}, MACHINE),
        ({"dnsPolicy": "Default"}, MACHINE),
        ({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.9"]}}, DnsConfig(["192.0.2.9"], [], [])),
        (
            {"dnsConfig": {"searches": ["lan"], "options": [{"name": "ndots", "value": "1"}, {"name": "rotate"}]}},
            DnsConfig(["10.96.0.10"], CLUSTER_SEARCHES, ["ndots:1", "rotate"]),
        ),
    ],
)
def test_dns(spec, expected):
    machine = parse_resolv_conf("# ours\nnameserver 192.0.2.1\nsearch old\n\nsearch lan. .\r\noptions edns0 # x")
    assert dns_config(pod(**spec), ["10.96.0.10"], machine) == expected


def test_hostnames_are_kept_within_their_limits():
    assert sandbox_config(pod(name="a" * 62 + "-b"), 0, DnsConfig()).hostname == "a" * 62
    full = {"subdomain": "db", "setHostnameAsFQDN": True}
    assert sandbox_config(pod(**full), 0, DnsConfig()).hostname == "pod.db.default.svc.cluster.local"
    with pytest.raises(ConfigError, match="too long"):
        sandbox_config(pod(name="a" * 40, **full), 0, DnsConfig())


@pytest.mark.parametrize(
    ("context", "user", "complaint"),
    [({}, "", "as root"), ({}, "0:5", "as root"), ({}, "www", "non-numeric"), ({"runAsUser": 0}, "5", "breaks")],
)
def test_run_as_non_root(context, user, complaint):
    subject, image = pod(securityContext={"runAsNonRoot": True, **context}), ImageStatus("id", user=user)
    with pytest.raises(ConfigError, match=complaint):
        require_non_root(subject, container(), image)
    require_non_root(subject, container(securityContext={"runAsUser": 1}), image)


def test_a_real_node_names_all_that_it_lacks():
    demanding = {"volumeDevices": [{"name": "disk"}], "securityContext": {"appArmorProfile": {"type": "Localhost"}}}
    assert list(unsupported(pod(hostUsers=False), demanding)) == ["volumeDevices", "appArmorProfile"]
    assert list(unsupported(pod(), {"securityContext": {"appArmorProfile": {"type": "Unconfined"}}})) == []
