"""`kubette image`, beside a running cluster and without one."""

import http.server
import json
import os
import pty
import signal
import subprocess
import sys
import threading

import pytest

from tests.e2e.scenario import is_true, pod
from tests.node.images.building import Layout, digest, file, leftovers, tar
from tests.support.clusters import kubette_up, wait_until
from tests.support.containers import require_real_containers
from tests.support.images import busybox_archive, registry
from tests.support.isolation import private_network
from tests.support.rest import Rest


def command(directory, *words):
    return [sys.executable, "-m", "kubette", "image", *map(str, words), f"--data-dir={directory / 'data'}"]


def image(directory, *words):
    return subprocess.run(command(directory, *words), capture_output=True, text=True, timeout=120)


def listed(directory):
    rows = [line.split() for line in image(directory, "list").stdout.splitlines()[1:]]
    return {row[0]: (row[-2], row[-1]) for row in rows}


def test_images_are_pulled_listed_and_removed_unless_in_use(tmp_path):
    require_real_containers(tmp_path)
    names = ("example.test/own:1", "example.test/own:2")
    flags = ("--runtime=oci", f"--image-archive={busybox_archive(tmp_path / 'own.tar', *names, command='true')}")
    with private_network(), registry(tmp_path / "registry") as server, kubette_up(tmp_path, *flags) as cluster:
        name, api = server.push(busybox_archive(tmp_path / "app.tar"), "app:1"), Rest(cluster.kubeconfig)
        pulled = image(tmp_path, "pull", name)
        assert (pulled.stdout.split()[:2], pulled.stderr) == (["Pulled", name], "")
        api.create(pod("web", container={"image": name, "imagePullPolicy": "Never"}))
        wait_until(lambda: is_true(api.get("pods", "web"), "Ready"), "the pod")
        assert listed(tmp_path) == {name: ("pulled", "yes"), **dict.fromkeys(names, ("loaded", "no"))}
        refused = image(tmp_path, "rm", name)
        assert (refused.returncode, "a pod uses it" in refused.stderr) == (1, True)
        api.delete("pods", "web")
        wait_until(lambda: api.get("pods", "web") is None, "the pod's end")
        removed = image(tmp_path, "rm", pulled.stdout.split()[2].strip("(,"), *names).stdout
    assert [line.split()[0] for line in removed.splitlines()] == ["Removed", "Untagged", "Removed"]
    assert [path for path in leftovers(tmp_path / "data/images") if not path.is_symlink()] == []
    assert image(tmp_path, "rm", name).stderr == f'kubette: there is no image "{name}"\n'


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_pull_shows_its_progress_and_leaves_no_image(tmp_path, ending):
    layout, layer, may_finish = Layout(), tar(file("big", bytes(2**20))), threading.Event()
    manifest = layout.image(layer)

    class Stalling(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            key = self.path.rpartition("/")[2]
            content = layout.blobs.get(key, layout.blobs[manifest["digest"]])
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(content))
            stalls = key == digest(layer) and not may_finish.is_set()
            self.wfile.write(content[:1000] if stalls else content)
            if stalls:
                may_finish.wait()

    with private_network(), http.server.ThreadingHTTPServer(("127.0.0.1", 0), Stalling) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        name, store = f"127.0.0.1:{server.server_port}/app:1", tmp_path / "data/images"
        screen, terminal = pty.openpty()
        with subprocess.Popen(command(tmp_path, "pull", name), stderr=terminal) as pull, open(screen, "rb") as shown:  # noqa: PTH123
            os.close(terminal)
            bar = shown.readline().decode()
            pull.send_signal(ending)
            pull.wait(60)
        may_finish.set()
        assert f"{digest(layer)[7:19]} [" in bar
        assert "/ 1.05 MB" in bar
        assert not (store / "catalog.json").exists()
        assert ending == signal.SIGKILL or leftovers(store) == []
        assert image(tmp_path, "pull", name).returncode == 0
        server.shutdown()
    assert [path.parent.name for path in leftovers(store)] == ["blobs"]
    assert name in json.loads((store / "catalog.json").read_text())["references"]
