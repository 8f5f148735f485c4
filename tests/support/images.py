"""Images for tests: a busybox archive, and a real registry on loopback to pull it from."""

import base64
import http.client
import json
import re
import subprocess
import sys
import tarfile
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.support.programs import TOOLS, require, unavailable

USERNAME, PASSWORD = "tester", "secret"
_HTPASSWD = "tester:$2b$04$qJzCBN83Gjw9Y7nUw6cnbO5J.kjQYhcJcvISgFpfs2YXRBs79984e\n"


def busybox_archive(path, *names, command=None):
    """Write an archive of one busybox image with these full names. `command` is its default command line."""
    require("busybox")
    options = ["--command", command] if command else []
    done = subprocess.run(
        [sys.executable, TOOLS / "busybox-image", path, *(names or ["docker.io/library/busybox:latest"]), *options],
        capture_output=True,
        text=True,
    )
    if "statically linked" in done.stderr:
        unavailable(done.stderr.strip())
    assert done.returncode == 0, done.stderr
    return path


class Registry:
    def __init__(self, host):
        self.host = host

    def push(self, archive, name):
        """Push the first image of an OCI archive as `name` (repository:tag), and return its full reference."""
        repository, _, tag = name.partition(":")
        with tarfile.open(archive) as tar:
            members = {member.name.removeprefix("./"): member for member in tar}

            def send(descriptor, version):
                content = tar.extractfile(members["blobs/" + descriptor["digest"].replace(":", "/")]).read()
                if version is None:
                    upload = urlsplit(self._call("POST", f"/v2/{repository}/blobs/uploads/").getheader("Location"))
                    self._call("PUT", f"{upload.path}?{upload.query}&digest={descriptor['digest']}", content)
                    return
                manifest = json.loads(content)
                for child in manifest.get("manifests", ()):
                    send(child, child["digest"])
                for blob in [manifest["config"], *manifest["layers"]] if "config" in manifest else ():
                    send(blob, None)
                self._call("PUT", f"/v2/{repository}/manifests/{version}", content, descriptor["mediaType"])

            send(json.load(tar.extractfile(members["index.json"]))["manifests"][0], tag or "latest")
        return f"{self.host}/{name}"

    def _call(self, method, path, body=None, content_type="application/octet-stream"):
        login = base64.b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode()
        connection = http.client.HTTPConnection(self.host, timeout=60)
        try:
            connection.request(method, path, body, {"Content-Type": content_type, "Authorization": f"Basic {login}"})
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        assert response.status in (201, 202), f"{method} {path}: {response.status} {answer}"
        return response


def self_signed(directory):
    """The paths of a certificate for 127.0.0.1, and of its key."""
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout key -out cert -subj /CN=tests"
    names = "-addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [require("openssl"), *request.split(), *names.split()], cwd=directory, check=True, capture_output=True
    )
    return directory / "cert", directory / "key"


@contextmanager
def registry(directory, *, private=False, storage=None, tls=None):
    """Run docker-registry on a free loopback port. A private one wants USERNAME and PASSWORD.

    Several may share one `storage` directory. `tls` is the paths of a certificate and its key.
    """
    program = require("docker-registry")
    directory.mkdir(parents=True, exist_ok=True)
    config = {
        "version": "0.1",
        "log": {"level": "info", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(storage or directory / "data")}},
        "http": {"addr": "127.0.0.1:0", "secret": "tests"},
    }
    if tls:
        config["http"]["tls"] = {"certificate": str(tls[0]), "key": str(tls[1])}
    if private:
        (directory / "htpasswd").write_text(_HTPASSWD)
        config["auth"] = {"htpasswd": {"realm": "tests", "path": str(directory / "htpasswd")}}
    (directory / "config.yml").write_text(json.dumps(config))
    with subprocess.Popen([program, "serve", directory / "config.yml"], stderr=subprocess.PIPE, text=True) as process:
        drain = threading.Thread(target=process.stderr.read)
        try:
            log = ""
            while not (listening := re.search(r"listening on (127\.0\.0\.1:\d+)", log)):
                line = process.stderr.readline()
                assert line, f"docker-registry ended:\n{log}"
                log += line
            drain.start()
            yield Registry(listening[1])
        finally:
            process.kill()
            if drain.is_alive():
                drain.join()
