"""Random sequences of writes, lists and watches leave upstream and kubette with the same answers and histories."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.rest import MERGE, Rest

HOLD = "example.test/hold"
names = st.sampled_from("abc")
small_maps = st.dictionaries(st.sampled_from("xy"), st.sampled_from("12"), max_size=2)
contents = st.fixed_dictionaries({"data": small_maps, "labels": small_maps, "held": st.booleans()})
selectors = st.fixed_dictionaries(
    {
        "labelSelector": st.sampled_from(["", "x=1", "x!=1", "y"]),
        "fieldSelector": st.sampled_from(["", "", "metadata.name=a", "metadata.name!=a"]),
    }
)
policies = st.sampled_from([None, "Background", "Foreground", "Orphan"])
steps = st.one_of(
    st.tuples(st.just("create"), names, contents),
    st.tuples(st.just("update"), names, contents, st.booleans()),
    st.tuples(st.just("patch"), names, contents, st.sampled_from([MERGE, "application/strategic-merge-patch+json"])),
    st.tuples(st.just("apply"), names, contents, st.sampled_from(["first", "second"]), st.booleans()),
    st.tuples(st.just("release"), names),
    st.tuples(st.just("delete"), names, policies),
    st.tuples(st.just("delete_all"), selectors),
    st.tuples(st.just("list_in_pages"), selectors, st.integers(1, 2), contents),
)


def manifest(name, content):
    metadata = {"name": name, "labels": content["labels"], "finalizers": [HOLD] * content["held"]}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": content["data"]}


def stable(value):
    """Without what differs from server to server."""
    if isinstance(value, list):
        return [stable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("status") == "Failure":
        return value["reason"]
    if "managedFields" in value:
        # Their order depends on which second each write fell in.
        value = value | {"managedFields": sorted(value["managedFields"], key=lambda each: each["manager"])}
    volatile = ("uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "time", "continue")
    return {name: "*" if name in volatile else stable(field) for name, field in value.items()}


class Run:
    def __init__(self, client, namespace):
        self.client, self.path = client, f"/api/v1/namespaces/{namespace}/configmaps"
        client.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        self.start = client.call("GET", self.path)["metadata"]["resourceVersion"]

    def send(self, method, name="", body=None, content_type="application/json", **query):
        path = f"{self.path}/{name}".rstrip("/")
        return list(self.client.send(method, path, body, {"Content-Type": content_type}, **query)[:2])

    def create(self, name, content):
        return self.send("POST", body=manifest(name, content))

    def update(self, name, content, stale):
        obj = manifest(name, content)
        if stale:
            obj["metadata"]["resourceVersion"] = self.start
        return self.send("PUT", name, obj)

    def patch(self, name, content, content_type):
        return self.send("PATCH", name, manifest(name, content), content_type)

    def apply(self, name, content, manager, force):
        body = manifest(name, content)
        return self.send("PATCH", name, body, "application/apply-patch+yaml", fieldManager=manager, force=force)

    def release(self, name):
        return self.send("PATCH", name, {"metadata": {"finalizers": None}}, MERGE)

    def delete(self, name, policy):
        return self.send("DELETE", name, {"propagationPolicy": policy})

    def delete_all(self, selector):
        return self.send("DELETE", **selector)

    def list_in_pages(self, selector, limit, content):
        """A write between the pages must not show in them."""
        pages = [self.send("GET", limit=limit, **selector)[1]]
        self.patch("c", content, MERGE)
        while token := pages[-1]["metadata"].get("continue"):
            pages.append(self.send("GET", limit=limit, **selector, **{"continue": token})[1])
        return [item for page in pages for item in page["items"]], pages[0]["metadata"].get("remainingItemCount")

    def history(self, labels):
        """All events since the start, up to those of an object that is made now and matches every selector."""
        self.create("end", {"data": {}, "labels": {"x": "1" if labels == "x=1" else "2", "y": "1"}, "held": False})
        connection, events = self.client.connect(), []
        query = f"watch=true&resourceVersion={self.start}&labelSelector={labels}"
        connection.request("GET", f"{self.path}?{query}", headers=self.client.headers)
        for event in map(json.loads, connection.getresponse()):
            if event["object"]["metadata"]["name"] == "end":
                break
            events.append(event)
        connection.close()
        revisions = [int(event["object"]["metadata"]["resourceVersion"]) for event in events]
        assert revisions == sorted(set(revisions))
        return events


@pytest.fixture(scope="module")
def start_runs(servers):
    clients, numbers = [Rest(server.kubeconfig) for server in servers], itertools.count()

    def start():
        namespace = f"sequence-{next(numbers)}"
        return [Run(client, namespace) for client in clients]

    return start


@settings(max_examples=30)
@given(first=st.tuples(contents, contents), sequence=st.lists(steps, min_size=5, max_size=20), watched=selectors)
def test_sequences_give_the_same_answers(start_runs, first, sequence, watched):
    reference, kubette = start_runs()
    for action, *arguments in (("create", "a", first[0]), ("create", "c", first[1]), *sequence):
        wanted, got = (stable(list(getattr(run, action)(*arguments))) for run in (reference, kubette))
        assert got == wanted, (action, arguments)
    wanted, got = (stable(run.history(watched["labelSelector"])) for run in (reference, kubette))
    assert got == wanted
