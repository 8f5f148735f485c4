"""From `kubectl apply` to running containers, with the wheel installed away from the checkout."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.node.images import building
from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import cgroups_of, processes_under, require_real_containers
from tests.support.images import busybox_archive, registry
from tests.support.isolation import private_network
from tests.support.plain_user import FIRST_SUBORDINATE, as_plain_user
from tests.support.program_images import program_archive
from tests.support.programs import ROOT, require, unavailable

MANIFEST = Path(__file__).with_name("web.yaml").read_text()
PLAIN_USER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def python_for_a_plain_user():
    for python in (Path(sys.executable).resolve(), "/usr/bin/python3"):
        check = [python, "-c", "import sys; assert sys.version_info >= (3, 11)"]
        with contextlib.suppress(OSError):
            if subprocess.run(check, cwd="/", capture_output=True, **PLAIN_USER).returncode == 0:
                return python
    return unavailable("there is no Python 3.11 or later that a user who is not root can run")


@pytest.fixture(scope="module")
def installed():
    """The `kubette` command, with nothing but the base install. KUBETTE_PROGRAM names one to take instead."""
    if given := os.environ.get("KUBETTE_PROGRAM"):
        yield Path(given)
        return
    with tempfile.TemporaryDirectory() as name:
        (directory := Path(name)).chmod(0o755)

        def uv(*words):
            subprocess.run([require("uv"), "--quiet", *words], cwd=directory, check=True)

        uv("build", "--wheel", "--out-dir=.", ROOT)
        uv("venv", "--python", python_for_a_plain_user(), "env")
        [wheel] = directory.glob("*.whl")
        uv("pip", "install", "--python=env", "--compile-bytecode", "--constraint", ROOT / "requirements.lock", wheel)
        yield directory / "env/bin/kubette"


def host_state():
    return [Path("/proc/thread-self", name).read_text() for name in ("mountinfo", "net/route")] + [
        subprocess.check_output(command) for command in (["ip", "-brief", "link"], ["nft", "list", "ruleset"])
    ]


def running_programs(directory):
    """The name and user of each process that descends from a node's helper."""
    facts, helpers = {}, processes_under(directory)
    for file in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            status = dict(line.split(":", 1) for line in file.read_text().splitlines())
            facts[int(status["Pid"])] = int(status["PPid"]), status["Name"].strip(), int(status["Uid"].split()[0])

    def is_below(pid):
        return pid in helpers or (pid in facts and is_below(facts[pid][0]))

    return [(name, user) for pid, (_, name, user) in facts.items() if is_below(pid)]


def image_with_a_user(path, name, command="sh"):
    pages = building.tar(building.directory("var/www", 0o700, uid=101, gid=101))
    return program_archive(path, name, accounts={"web": 101}, layers=[pages], User="web", Cmd=[command])


def deploy(kubectl, image):
    kubectl("apply", "--filename=-", stdin=MANIFEST.replace("IMAGE", image))
    assert "successfully rolled out" in kubectl("rollout", "status", "deployment/web", "--timeout=90s")


def web_pods(kubectl):
    pods = kubectl.json("get", "pods", "--selector=app=web")["items"]
    return {pod["metadata"]["name"]: pod["status"]["containerStatuses"][0]["image"] for pod in pods}


def fetch_through_the_service(kubectl, name, image):
    address = kubectl.json("get", "service", "web")["spec"]["clusterIP"]
    script = f"until timeout 5 wget -qO- http://{address} 2>/dev/null; do sleep 0.1; done"
    kubectl("run", name, f"--image={image}", "--restart=Never", "--", "sh", "-c", script)
    kubectl("wait", f"pod/{name}", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=90s")
    return kubectl("logs", name).strip().removeprefix("page of ")


@pytest.mark.parametrize(("user", "source"), [("root", "pulled"), ("plain", "loaded")])
def test_real_containers(installed, tmp_path, user, source):
    require_real_containers(tmp_path)
    if user == "root":
        program, build, server_user = [installed], busybox_archive, 0
    else:
        program, build, server_user = [*as_plain_user(tmp_path), installed], image_with_a_user, FIRST_SUBORDINATE + 100
    with private_network(), contextlib.ExitStack() as stack:
        first, second = "example.test/web:1", "example.test/web:2"
        archive, flags = build(tmp_path / "first.tar", first), ["--runtime=oci"]
        newer = build(tmp_path / "second.tar", second, command="true")
        if source == "pulled":
            server = stack.enter_context(registry(tmp_path / "registry"))
            first, second = server.push(archive, "web:1"), server.push(newer, "web:2")
        else:
            flags.append(f"--image-archive={archive}")
        before = host_state()
        with kubette_up(tmp_path, *flags, program=program, cwd=tmp_path) as process:
            kubectl, cgroups = process.kubectl, cgroups_of(tmp_path / "data/oci/node-0")
            deploy(kubectl, first)
            assert running_programs(tmp_path / "data").count(("httpd", server_user)) >= 3
            assert kubectl("logs", "deployment/web") == "serving from Linux\n"
            assert fetch_through_the_service(kubectl, "visitor", first) in web_pods(kubectl)

            for name in web_pods(kubectl):
                assert kubectl("get", f"--raw=/api/v1/namespaces/default/pods/{name}/proxy/") == f"page of {name}\n"
            assert "page of" in kubectl("get", "--raw=/api/v1/namespaces/default/services/web:80/proxy/index.html")
            assert "usageNanoCores" in kubectl("get", "--raw=/api/v1/nodes/node-0/proxy/stats/summary")

            if source == "loaded":
                subprocess.run([*program, "image", "load", newer, "--data-dir", tmp_path / "data"], check=True)
            kubectl("set", "image", "deployment/web", f"httpd={second}")
            kubectl("rollout", "status", "deployment/web", "--timeout=90s")
            wait_until(lambda: list(web_pods(kubectl).values()) == [second] * 3, "the old pods to go")
            assert fetch_through_the_service(kubectl, "later-visitor", second) in web_pods(kubectl)
            assert host_state() == before

            kubectl("delete", "--filename=-", stdin=MANIFEST)
            wait_until(lambda: not web_pods(kubectl), "the pods to go")
            assert not {"httpd", "conmon"} & dict(running_programs(tmp_path / "data")).keys()
            deploy(kubectl, first)
        assert process.returncode == 0
        assert not processes_under(tmp_path / "data")
        assert not any(cgroup.exists() for cgroup in cgroups)
        assert host_state() == before


@pytest.mark.parametrize("runtime", ["simulated", "auto"])
def test_simulated_nodes_need_no_root(installed, runtime):
    with tempfile.TemporaryDirectory() as name:
        (directory := Path(name)).chmod(0o777)
        flags = (f"--runtime={runtime}", "--nodes=3")
        with kubette_up(directory, *flags, program=[installed], cwd=directory, **PLAIN_USER) as process:
            deploy(process.kubectl, "example.test/web:1")
            nodes = process.kubectl("get", "pods", "--output=jsonpath={.items[*].spec.nodeName}")
            assert sorted(nodes.split()) == ["node-0", "node-1", "node-2"]
            # The descriptions come from an extra, which is not installed here.
            assert "replicas\t<integer>" in process.kubectl("explain", "deployment.spec")
        assert (directory / "data/state.db").stat().st_uid != 0
        assert process.log.read_text().count("pods are simulated, because") == (runtime == "auto")
