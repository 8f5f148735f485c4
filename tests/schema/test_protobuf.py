import contextlib
import http.server
import json
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.rpc.wire import read_fields, write_field
from kubette.schema.builtin import schema_of
from kubette.schema.decode import DecodeError, decode
from kubette.schema.limits import MOST_DEPTH
from kubette.schema.protobuf import parse_protobuf
from kubette.schema.table import all_kinds
from tests.support.programs import require

FIELDS = st.integers(1, 8)
MESSAGES = st.recursive(
    st.binary(max_size=8),
    lambda inner: st.lists(st.builds(write_field, FIELDS, inner | st.integers(-1, 2**63)), max_size=4).map(b"".join),
)


class Recorder(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_error(403)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as mock:
        mock.bodies = []
        threading.Thread(target=mock.serve_forever, args=(0.01,)).start()
        yield mock
        mock.shutdown()


def envelope(api_version, kind, message):
    return b"k8s\0" + write_field(1, write_field(1, api_version) + write_field(2, kind)) + write_field(2, message)


@pytest.mark.parametrize(
    "arguments",
    [
        "deployment web --image=nginx --replicas=0 --port=80 -- sh -c é",
        "secret generic s --from-literal=a=b --from-literal=empty=",
        "service nodeport s --tcp=80:http --tcp=81:8081",
        "quota q --hard=cpu=1500m,pods=2",
        "cronjob c --image=a --schedule=@daily",
        "ingress i --rule=a.example/*=s:80,tls=cert",
        "priorityclass p --value=-10",
        "poddisruptionbudget b --selector=a=b --min-available=50%",
        "rolebinding r --clusterrole=view --user=u --serviceaccount=a:b",
    ],
)
def test_kubectl_sends_what_it_would_print(server, tmp_path, arguments):
    (tmp_path / "kubeconfig").touch()
    create = [require("kubectl"), "--kubeconfig", tmp_path / "kubeconfig", "--cache-dir", tmp_path, "create"]
    create += ["--server", f"http://127.0.0.1:{server.server_port}"]
    subprocess.run([*create, *arguments.split()], capture_output=True, check=False)
    printed = json.loads(subprocess.check_output([*create, "--dry-run=client", "-ojson", *arguments.split()]))
    sent = parse_protobuf(server.bodies.pop())
    assert decode(schema_of(sent["apiVersion"], sent["kind"]), sent) == printed


def test_delete_options_come_under_any_version():
    options = parse_protobuf(envelope("apps/v1", "DeleteOptions", write_field(1, 0) + write_field(99, "newer")))
    assert options == {"apiVersion": "apps/v1", "kind": "DeleteOptions", "gracePeriodSeconds": 0}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"{}", "does not appear to be a protobuf message"),
        (envelope("v1", "Nothing", b""), 'no kind "Nothing"'),
        (envelope("v1", "Pod", b"\x0a\x05ab"), "unexpected EOF"),
        (envelope("v1", "Pod", write_field(1, 5)), "wrong wireType"),
        (envelope("v1", "Pod", b"\xff" * 11), "overflow"),
        (envelope("apps/v1", "ControllerRevision", write_field(2, write_field(1, "1,2"))), "json parse error"),
    ],
)
def test_a_bad_body_names_its_cause(body, message):
    with pytest.raises(DecodeError, match=message):
        parse_protobuf(body)


def test_nesting_is_limited():
    schema = b""
    for _ in range(2000):
        schema = write_field(28, schema)
    definition = write_field(2, write_field(7, write_field(4, write_field(1, schema))))
    raw = write_field(2, write_field(1, "[" * MOST_DEPTH + "]" * MOST_DEPTH))
    for body in (
        envelope("apiextensions.k8s.io/v1", "CustomResourceDefinition", definition),
        envelope("apps/v1", "ControllerRevision", raw),
    ):
        with pytest.raises(DecodeError, match="max depth"):
            parse_protobuf(body)


@given(st.sampled_from(all_kinds()), MESSAGES)
def test_any_message_gives_an_object_or_a_decode_error(kind, message):
    with contextlib.suppress(DecodeError):
        assert decode(schema_of(*kind), parse_protobuf(envelope(*kind, message)))["kind"] == kind[1]


@given(st.lists(st.tuples(st.integers(1, 2**29 - 1), st.binary() | st.integers(0, 2**64 - 1))))
def test_written_fields_read_back(fields):
    assert list(read_fields(b"".join(write_field(*field) for field in fields))) == fields
