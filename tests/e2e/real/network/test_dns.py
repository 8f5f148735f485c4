"""The Kubernetes DNS specification, asked from inside a pod."""

import base64
import socket
import threading

import dns.flags
import dns.message
import dns.rcode
import dns.reversename
import dns.rrset
import pytest

from tests.e2e.real.network.shell import addresses_of, shell_archive, shell_pod
from tests.e2e.real.targets import Wishes

MACHINE_RESOLVER = "127.0.0.53"
DOMAIN = "cluster.local"
NXDOMAIN, NO_DATA = "NXDOMAIN", []


@pytest.fixture(scope="module")
def wishes(tmp_path_factory):
    resolv_conf = tmp_path_factory.mktemp("machine") / "resolv.conf"
    resolv_conf.write_text(f"nameserver {MACHINE_RESOLVER}\nsearch lan.test\noptions edns0\n")
    return Wishes(images=(shell_archive(tmp_path_factory),), kubelet={"resolvConf": str(resolv_conf)})


@pytest.fixture
def machine_resolver(target):
    """On the loopback of the test's own network. It knows one name."""

    def serve():
        while (received := server.recvfrom(4096))[0]:
            query = dns.message.from_wire(received[0])
            response, question = dns.message.make_response(query), query.question[0]
            if str(question.name) != "printer.lan.test.":
                response.set_rcode(dns.rcode.NXDOMAIN)
            elif question.rdtype == 1:
                response.answer = [dns.rrset.from_text(question.name, 60, "IN", "A", "192.0.2.7")]
            server.sendto(response.to_wire(), received[1])

    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind((MACHINE_RESOLVER, 53))
        (thread := threading.Thread(target=serve)).start()
        yield
        server.sendto(b"", server.getsockname())
        thread.join()


def exchange(k8s, wires, protocol="udp", asker="client"):
    """Sends each to the pod's first name server."""
    script = f"""
        server=$(awk '/^nameserver/ {{ print $2; exit }}' /etc/resolv.conf)
        while read -r question; do
            exec 3<>/dev/{protocol}/$server/53
            echo $question | base64 -d >&3
            size=65535; [ {protocol} = tcp ] && size=$(dd bs=1 count=2 <&3 | hexdump -e '1/1 "%02x"')
            if [ {protocol} = tcp ]; then dd bs=1 count=$((0x$size)); else timeout 10 dd bs=$size count=1; fi <&3 |
                base64 -w0; echo
        done"""
    framed = [len(wire).to_bytes(2) + wire if protocol == "tcp" else wire for wire in wires]
    lines = "".join(f"{base64.b64encode(wire).decode()}\n" for wire in framed)
    output = k8s.kubectl("exec", "-i", asker, "--", "bash", "-c", script, stdin=lines)
    return [dns.message.from_wire(base64.b64decode(line)) for line in output.splitlines()]


def ask(k8s, questions, protocol="udp", **options):
    return exchange(k8s, [dns.message.make_query(*each, **options).to_wire() for each in questions], protocol)


def summary(response):
    if response.rcode():
        return dns.rcode.to_text(response.rcode())
    # The specification leaves a server's priority and weight open.
    return sorted(
        f"{each.port} {each.target}" if hasattr(each, "port") else str(each)
        for records in response.answer
        for each in records
    )


def expect(k8s, wanted, protocol="udp"):
    def answers():
        return dict(zip(wanted, map(summary, ask(k8s, wanted, protocol)), strict=True))

    def differences():
        return {question: (got, wanted[question]) for question, got in answers().items() if got != wanted[question]}

    k8s.eventually(differences, lambda found: not found, seconds=30)


def service(name, **spec):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}


def endpoint_slice(name, family, addresses):
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": f"{name}-{family.lower()}", "labels": {"kubernetes.io/service-name": name}},
        "addressType": family,
        "ports": [{"name": "http", "port": 80}],
        "endpoints": [{"addresses": [address]} for address in addresses],
    }


@pytest.mark.conformance("sig-network", "Cluster DNS has the records of the specification")
def test_the_records_of_the_specification(k8s):
    ports, db = (
        [{"name": "http", "port": 80, "targetPort": 8080}, {"name": "log", "port": 514, "protocol": "UDP"}],
        {"app": "db"},
    )
    k8s.create(shell_pod("client"))
    k8s.create(shell_pod("named", db, hostname="db-0", subdomain="db"))
    k8s.create(shell_pod("unready", db, hostname="db-1", subdomain="db", ready=False))
    web = k8s.create(service("web", ports=ports, selector=db))["spec"]["clusterIP"]
    k8s.create(service("db", clusterIP="None", ports=ports, selector=db))
    k8s.create(service("early", clusterIP="None", ports=ports, selector=db, publishNotReadyAddresses=True))
    k8s.create(service("empty", clusterIP="None", ports=ports, selector={"app": "none"}))
    k8s.create(service("many", clusterIP="None", ports=ports[:1]))
    many = [f"192.0.2.{number}" for number in range(100, 200)]
    k8s.create(endpoint_slice("many", "IPv4", many))
    k8s.create(endpoint_slice("many", "IPv6", ["2001:db8::1"]))
    here = f"{k8s.namespace}.svc.{DOMAIN}."
    k8s.create(service("alias", type="ExternalName", externalName=f"web.{here}".rstrip(".")))
    k8s.wait_ready("client")
    named = addresses_of(k8s.wait_ready("named"))[0]
    unready = addresses_of(k8s.wait("pods", "unready", addresses_of))[0]

    wanted = {
        (f"dns-version.{DOMAIN}", "TXT"): ['"1.1.0"'],
        (f"web.{here}", "A"): [web],
        (f"WEB.{here}".upper(), "A"): [web],
        (f"web.{here}", "AAAA"): NO_DATA,
        (f"_http._tcp.web.{here}", "SRV"): [f"80 web.{here}"],
        (f"_log._udp.web.{here}", "SRV"): [f"514 web.{here}"],
        (f"_log._tcp.web.{here}", "SRV"): NXDOMAIN,
        (dns.reversename.from_address(web), "PTR"): [f"web.{here}"],
        (f"db.{here}", "A"): [named],
        (f"db-0.db.{here}", "A"): [named],
        (f"db-1.db.{here}", "A"): NXDOMAIN,
        (f"_http._tcp.db.{here}", "SRV"): [f"8080 db-0.db.{here}"],
        (f"early.{here}", "A"): sorted([named, unready]),
        (f"{unready.replace('.', '-')}.early.{here}", "A"): [unready],
        (f"empty.{here}", "A"): NXDOMAIN,
        (f"many.{here}", "AAAA"): ["2001:db8::1"],
        (f"2001-db8--1.many.{here}", "AAAA"): ["2001:db8::1"],
        (f"alias.{here}", "CNAME"): [f"web.{here}"],
        (f"alias.{here}", "A"): sorted([web, f"web.{here}"]),
        (f"192-0-2-9.{k8s.namespace}.pod.{DOMAIN}", "A"): ["192.0.2.9"],
        (f"192-0-2-9.nowhere.pod.{DOMAIN}", "A"): NXDOMAIN,
        (here, "A"): NO_DATA,
        (f"absent.{here}", "A"): NXDOMAIN,
        (f"nowhere.svc.{DOMAIN}", "A"): NXDOMAIN,
    }
    expect(k8s, wanted)
    expect(k8s, wanted | {(f"many.{here}", "A"): many}, "tcp")

    pointer, absent, no_data, cut = ask(
        k8s,
        [
            (dns.reversename.from_address(named), "PTR"),
            (f"absent.{here}", "A"),
            (f"web.{here}", "TXT"),
            (f"many.{here}", "A"),
        ],
    )
    assert f"db-0.db.{here}" in summary(pointer)
    for response in (absent, no_data):
        assert [(str(each.name), each.rdtype.name) for each in response.authority] == [(f"{DOMAIN}.", "SOA")]
    assert cut.flags & dns.flags.TC
    assert set() < set(summary(cut)) < set(many)
    assert summary(*ask(k8s, [(f"many.{here}", "A")], use_edns=0, payload=4096)) == many

    assert k8s.kubectl("exec", "named", "--", "hostname", "-f") == f"db-0.db.{here[:-1]}\n"
    k8s.delete("services", "web")
    expect(k8s, {(f"web.{here}", "A"): NXDOMAIN})


@pytest.mark.conformance("sig-network", "Each DNS policy gives a pod its resolver settings")
def test_each_dns_policy(k8s):
    extra = {"nameservers": ["192.0.2.1"], "searches": ["a.test"], "options": [{"name": "ndots", "value": "2"}]}
    specs = {
        "first": {},
        "merged": {"dnsConfig": extra},
        "none": {"dnsPolicy": "None", "dnsConfig": extra},
        "default": {"dnsPolicy": "Default"},
        "host": {"hostNetwork": True},
        "host-first": {"hostNetwork": True, "dnsPolicy": "ClusterFirstWithHostNet"},
    }
    for name, spec in specs.items():
        k8s.create(shell_pod(name, **spec))

    def settings(name):
        k8s.wait_ready(name)
        lines = [line.split() for line in k8s.kubectl("exec", name, "--", "cat", "/etc/resolv.conf").splitlines()]
        return [
            [word for key, *words in lines if key == each for word in words]
            for each in ("nameserver", "search", "options")
        ]

    searches = [f"{k8s.namespace}.svc.{DOMAIN}", f"svc.{DOMAIN}", DOMAIN, "lan.test"]
    (server,), *rest = settings("first")
    assert rest == [searches, ["ndots:5"]]
    assert settings("host-first") == settings("first")
    assert settings("merged") == [[server, "192.0.2.1"], [*searches, "a.test"], ["ndots:2"]]
    assert settings("none") == [["192.0.2.1"], ["a.test"], ["ndots:2"]]
    assert settings("default")[1:] == settings("host")[1:] == [["lan.test"], ["edns0"]]
    question = dns.message.make_query(f"kubernetes.default.svc.{DOMAIN}", "A").to_wire()
    assert summary(*exchange(k8s, [question], asker="host-first")) == ["10.96.0.1"]


@pytest.mark.not_on_reference("its DNS has no Service, and forwards nothing")
def test_the_usual_address_and_names_outside_the_cluster(k8s, machine_resolver):
    k8s.create(shell_pod("client"))
    k8s.create(shell_pod("default", dnsPolicy="Default"))
    k8s.create(service("printer", type="ExternalName", externalName="printer.lan.test"))
    k8s.wait_ready("client")
    k8s.wait_ready("default")
    assert "nameserver 10.96.0.10\n" in k8s.kubectl("exec", "client", "--", "cat", "/etc/resolv.conf")
    wanted = {
        (f"kube-dns.kube-system.svc.{DOMAIN}", "A"): ["10.96.0.10"],
        ("printer.lan.test", "A"): ["192.0.2.7"],
        ("scanner.lan.test", "A"): NXDOMAIN,
        (f"printer.{k8s.namespace}.svc.{DOMAIN}", "A"): ["192.0.2.7", "printer.lan.test."],
        ("host.kubette.internal", "A"): ["198.19.255.2"],
        ("host.kubette.internal", "AAAA"): NO_DATA,
    }
    expect(k8s, wanted)
    expect(k8s, wanted, "tcp")
    question = dns.message.make_query("printer.lan.test", "A").to_wire()
    assert summary(*exchange(k8s, [question], asker="default")) == ["192.0.2.7"]
    assert summary(*exchange(k8s, [question[:-3]])) == "FORMERR"
