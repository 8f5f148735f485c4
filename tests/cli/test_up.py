import os
import signal
import socket
import ssl
import subprocess
import sys

import pytest
import yaml

from kubette.cluster.data_dir import DataDir
from tests.support.clusters import Kubectl, kubette_up, wait_until
from tests.support.rest import Rest

SIMULATED = "--runtime=simulated"


def kubette(*words):
    return subprocess.run(
        [sys.executable, "-m", "kubette", *map(str, words)], capture_output=True, text=True, timeout=60
    )


def refusal(*words):
    done = kubette(*words)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with kubette_up(tmp_path_factory.mktemp("up"), "--api-only") as process:
        yield process


def test_the_kubeconfig_is_private_and_its_certificates_pass_strict_verification(running):
    assert running.kubeconfig.stat().st_mode & 0o777 == 0o600
    client = Rest(running.kubeconfig)
    client.tls.verify_flags |= ssl.VERIFY_X509_STRICT
    assert client.address.startswith("127.0.0.1:")
    assert client.call("GET", "/version")["minor"] == "34"


def test_api_only_has_the_system_namespaces_and_nothing_that_runs(running):
    client = Rest(running.kubeconfig)
    names = [each["metadata"]["name"] for each in client.list("namespaces")]
    assert names == ["default", "kube-node-lease", "kube-public", "kube-system"]
    assert client.list("nodes") == client.list("serviceaccounts") == []


def test_anonymous_callers_get_only_health_and_the_version(running):
    stranger = Rest(running.kubeconfig)
    stranger.tls = ssl.create_default_context(cadata=stranger.authority)
    expected = dict.fromkeys(("/healthz", "/livez", "/readyz", "/version"), 200)
    expected |= dict.fromkeys(("/", "/api", "/apis/apps/v1", "/openapi/v3", "/metrics", "/api/v1/secrets"), 403)
    assert {path: stranger.send("GET", path).code for path in expected} == expected
    assert stranger.send("GET", "/api", headers={"Authorization": "Bearer guess"}).code == 401


def test_a_second_cluster_on_the_same_data_is_refused(running):
    assert "another kubette is using" in refusal("up", "--port=0", "--data-dir", running.kubeconfig.parent / "data")
    assert Rest(running.kubeconfig).list("namespaces")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_it_stops_cleanly_with_a_watch_open_and_keeps_its_state(tmp_path, stop):
    with kubette_up(tmp_path, SIMULATED, "--nodes=0") as process:
        process.kubectl("create", "configmap", "kept")
        watch = Rest(process.kubeconfig).connect()
        watch.request("GET", "/api/v1/configmaps?watch=true")
        assert watch.getresponse().status == 200
        process.send_signal(stop)
        assert process.wait(30) == 0
        watch.close()
    with kubette_up(tmp_path, SIMULATED, "--nodes=2") as process:
        assert process.kubectl("get", "configmap", "kept", "--output=name") == "configmap/kept\n"
        assert process.kubectl("get", "nodes", "--no-headers").count(" Ready ") == 2


def test_detach_and_down(tmp_path):
    data = f"--data-dir={tmp_path}"
    started = kubette("up", "--detach", "--port=0", SIMULATED, data)
    try:
        assert f"export KUBECONFIG={tmp_path}/kubeconfig" in started.stdout
        assert " Ready " in Kubectl(tmp_path / "kubeconfig")("get", "nodes")
        assert "another kubette is using" in refusal("up", "--detach", "--port=0", data)
    finally:
        assert kubette("down", data).stdout.startswith("Stopped")
    with pytest.raises(ConnectionRefusedError):
        Rest(tmp_path / "kubeconfig").send("GET", "/version")
    assert kubette("down", data).stdout.startswith("No cluster is running")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_other_contexts_in_the_kubeconfig_are_kept(tmp_path, encoding):
    other = {"name": "work", "context": {"cluster": "work", "user": "me"}}
    text = yaml.safe_dump({"kind": "Config", "contexts": [other], "users": None, "preferences": {"colors": True}})
    (kubeconfig := tmp_path / "config").write_bytes(f"---\n{text}---\n".replace("\n", "\r\n").encode(encoding))
    data = f"--data-dir={tmp_path / 'data'}"
    started = kubette("up", "--detach", "--port=0", "--api-only", data, "--kubeconfig", kubeconfig)
    kubette("down", data)
    assert started.returncode == 0, started.stderr
    config = yaml.safe_load(kubeconfig.read_bytes())
    assert (config["current-context"], config["preferences"]) == ("kubette", {"colors": True})
    assert other in config["contexts"]


@pytest.mark.parametrize("content", ["contexts: [unclosed", "kind: Pod", "just text", "name: my-notes"])
def test_a_file_that_is_no_kubeconfig_is_left_alone(tmp_path, content):
    (path := tmp_path / "config").write_text(content)
    assert str(path) in refusal("up", "--port=0", "--api-only", "--data-dir", tmp_path / "data", "--kubeconfig", path)
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--kubeconfig=", "the path is empty"),
        ("--nodes=-1", "not a whole number"),
        ("--pod-cidr=10.244.0.1/16", "host bits set"),
        ("--service-cidr=10.244.0.0/24", "overlaps --pod-cidr"),
        ("--feature-gates=ImageVolumes=true", "Did you mean ImageVolume?"),
        ("--feature-gates=SidecarContainers=false", "locked to true"),
        ("--enable-admission-plugins=PodSecurity,Nonsense", 'plugin "Nonsense" is unknown'),
        ("--emulated-version=1.20", "is not one of 1.31"),
        ("--controllers=*,-deploy", "'deploy' is not a controller"),
        ("--scheduler-config=absent.yaml", "absent.yaml: No such file"),
        ("--image-archive=absent.tar", "absent.tar"),
    ],
)
def test_a_bad_flag_is_refused_with_its_cause(tmp_path, flag, cause):
    assert cause in refusal("up", "--port=0", SIMULATED, "--data-dir", tmp_path, flag)


def test_a_port_in_use_and_a_newer_data_directory_are_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another --port" in refusal("up", "--data-dir", tmp_path, "--port", taken.getsockname()[1])
    (tmp_path / "format").write_text("99\n")
    assert "Upgrade kubette" in refusal("up", "--data-dir", tmp_path, "--port=0")


@pytest.mark.parametrize(
    ("flag", "make", "cause"),
    [
        ("--kubeconfig", os.mkdir, "not a regular file"),
        ("--kubeconfig", os.mkfifo, "not a regular file"),
        ("--kubeconfig", lambda path: path.symlink_to(path), "symbolic links"),
        ("--data-dir", lambda path: path.touch(), "not a directory"),
    ],
)
def test_a_path_to_the_wrong_kind_of_file_is_refused_and_left_alone(tmp_path, flag, make, cause):
    make(path := tmp_path / "odd")
    before = path.lstat()
    said = refusal("up", "--port=0", "--api-only", "--data-dir", tmp_path / "data", flag, path)
    assert cause in said
    assert str(path) in said
    assert path.lstat()[:2] == before[:2]


def test_the_process_id_that_a_crash_left_is_never_believed(tmp_path):
    import fcntl

    data_dir = DataDir(tmp_path)
    with data_dir.claimed():
        assert data_dir.claimant() == os.getpid()
    (tmp_path / "pid").write_text("12345\n")
    # As while an `up` has not written its own yet, and while another `down` looks.
    for name, mode in (("lock", fcntl.LOCK_EX), ("pid.lock", fcntl.LOCK_SH)):
        with (tmp_path / name).open() as file:
            fcntl.flock(file, mode)
            assert data_dir.claimant() is None


def test_down_cuts_a_long_start_short(tmp_path):
    command = [sys.executable, "-m", "kubette", "up", "--port=0", SIMULATED, "--nodes=60000", "--data-dir", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            wait_until(DataDir(tmp_path).claimant, "the claim")
            assert kubette("down", "--data-dir", tmp_path).stdout.startswith("Stopped")
            assert (process.communicate()[0], process.wait()) == ("kubette was stopped before it was ready\n", 0)
        finally:
            process.kill()


def test_a_policy_that_refuses_everything_does_not_lock_its_owner_out(tmp_path):
    rule = dict.fromkeys(("apiGroups", "apiVersions", "resources", "operations"), ("*",))
    specs = {
        "Policy": {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]},
        "PolicyBinding": {"policyName": "nothing", "validationActions": ["Deny"]},
    }
    with kubette_up(tmp_path, "--api-only") as process:
        for kind, spec in specs.items():
            head = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": f"ValidatingAdmission{kind}"}
            Rest(process.kubeconfig).create(head | {"metadata": {"name": "nothing"}, "spec": spec})
    assert "Start with --api-only" in refusal("up", "--port=0", SIMULATED, "--data-dir", tmp_path / "data")
    with kubette_up(tmp_path, "--api-only") as process:
        process.kubectl("delete", "validatingadmissionpolicybinding", "nothing")
