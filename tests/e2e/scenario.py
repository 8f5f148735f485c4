"""What scenarios are written with."""

import json
import os
import time
from urllib.parse import urlencode

from tests.support.clusters import Kubectl, pause_before_asking_again
from tests.support.rest import MERGE, Refused, Rest

IMAGE = os.environ.get("E2E_IMAGE", "example.test/busybox:1")


def pod_template(labels=None, *, exit_code=None, after=0.1, ready=True, **spec):
    """A pod that runs until stopped, or exits `after` some seconds. Real and simulated nodes are both told how."""
    container = {"name": "main", "image": IMAGE, "command": ["sh", "-c", "trap exit TERM; sleep 100000 & wait"]}
    annotations = {"kubette.dev/after": "never"}
    if exit_code is not None:
        container["command"] = ["sh", "-c", f"sleep {after}; exit {exit_code}"]
        annotations = {"kubette.dev/after": str(after), "kubette.dev/exit-code": str(exit_code)}
    if not ready:
        container["readinessProbe"] = {"exec": {"command": ["false"]}}
        annotations["kubette.dev/ready"] = "false"
    container |= spec.pop("container", {})
    return {
        "metadata": {"labels": labels or {}, "annotations": annotations},
        "spec": {"containers": [container], **spec},
    }


def pod(name, labels=None, **options):
    template = pod_template(labels, **options)
    return {"apiVersion": "v1", "kind": "Pod", **template, "metadata": {"name": name, **template["metadata"]}}


def manifest(api_version, kind, name, labels=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "labels": labels or {}}, **fields}


def condition(obj, kind):
    """Empty if there is no such object or condition."""
    conditions = (obj or {}).get("status", {}).get("conditions") or ()
    return next((each for each in conditions if each["type"] == kind), {})


def is_true(obj, kind):
    return condition(obj, kind).get("status") == "True"


def name_of(obj):
    return obj["metadata"]["name"]


class Scenario(Rest):
    """A client in the scenario's namespace. Cluster-scoped objects that it creates are deleted afterwards."""

    def __init__(self, target, namespace, clean_up):
        vars(self).update(vars(target), namespace=namespace)
        self.clean_up = clean_up

    def create(self, obj):
        created = super().create(obj)
        if "namespace" not in created["metadata"]:
            self.clean_up.callback(self.send, "DELETE", self.path(obj, name_of(created)))
        return created

    def update(self, resource, name, change, subresource=""):
        """Read the object, let `change` edit it, and put it back. A controller may get in between."""
        while True:
            change(obj := self.get(resource, name, subresource))
            try:
                return self.call("PUT", self.path(resource, name, subresource), obj)
            except Refused as refused:
                if refused.code != 409:
                    raise

    def watch(self, path, **query):
        """The type and the object of each event. The watch is open when this returns."""
        connection = self.connect()
        self.clean_up.callback(connection.close)
        connection.request("GET", f"{path}?{urlencode({'watch': 'true', **query})}", headers=self.headers)
        reply = connection.getresponse()
        assert reply.status == 200, reply.read()
        return ((event["type"], event["object"]) for event in map(json.loads, reply))

    def hold(self, resource, name):
        """Give an object a finalizer. Returns what takes it off, which also runs after the scenario."""

        def release():
            self.send("PATCH", self.path(resource, name), {"metadata": {"finalizers": None}}, {"Content-Type": MERGE})

        self.patch(resource, name, {"metadata": {"finalizers": ["example.test/hold"]}})
        self.clean_up.callback(release)
        return release

    def kubectl(self, *words, stdin=None):
        return Kubectl(self.kubeconfig)(f"--namespace={self.namespace}", *words, stdin=stdin)

    def nodes(self):
        return sorted(map(name_of, self.list("nodes")))

    def change_node(self, name, patch, undo, subresource=""):
        """Patch a node for the length of the scenario."""
        self.clean_up.callback(self.send, "PATCH", self.path("nodes", name, subresource), undo, {"Content-Type": MERGE})
        self.patch("nodes", name, patch, subresource)

    def events(self, name):
        return self.list("events", fields=f"involvedObject.name={name}")

    def eventually(self, read, holds=bool, seconds=60):
        """The first value of `read()` that `holds`. A field that is not there yet counts as not holding."""
        deadline = time.monotonic() + seconds
        while True:
            value = read()
            try:
                if holds(value):
                    return value
            except (KeyError, IndexError, TypeError):
                pass
            assert time.monotonic() < deadline, f"gave up after {seconds} s. Last seen: {value}"
            pause_before_asking_again(deadline, seconds)

    def wait(self, resource, name, holds=bool, seconds=60):
        return self.eventually(lambda: self.get(resource, name), holds, seconds)

    def wait_gone(self, resource, name, seconds=60):
        self.wait(resource, name, lambda obj: obj is None, seconds)

    def wait_ready(self, name):
        return self.wait("pods", name, lambda found: is_true(found, "Ready"))
