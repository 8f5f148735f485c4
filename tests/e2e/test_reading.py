"""How clients find and read things: aggregated discovery, pages, and field selectors of custom resources."""

import itertools
import re

import pytest

from tests.e2e.scenario import is_true, manifest, name_of, pod_template
from tests.e2e.webhooks import serve_webhook
from tests.support.clusters import Kubectl
from tests.support.custom import definition, version
from tests.support.rest import MERGE

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
BUILT_IN = {
    "v1": {"pods", "namespaces", "services"},
    "admissionregistration.k8s.io/v1": {"mutatingwebhookconfigurations", "validatingwebhookconfigurations"},
    "apiextensions.k8s.io/v1": {"customresourcedefinitions"},
    "apiregistration.k8s.io/v1": {"apiservices"},
    "apps/v1": {"deployments", "statefulsets"},
    "authentication.k8s.io/v1": {"tokenreviews"},
    "authorization.k8s.io/v1": {"selfsubjectaccessreviews"},
    "autoscaling/v1": {"horizontalpodautoscalers"},
    "autoscaling/v2": {"horizontalpodautoscalers"},
    "batch/v1": {"jobs", "cronjobs"},
    "certificates.k8s.io/v1": {"certificatesigningrequests"},
    "coordination.k8s.io/v1": {"leases"},
    "discovery.k8s.io/v1": {"endpointslices"},
    "events.k8s.io/v1": {"events"},
    "networking.k8s.io/v1": {"ingresses"},
    "node.k8s.io/v1": {"runtimeclasses"},
    "policy/v1": {"poddisruptionbudgets"},
    "rbac.authorization.k8s.io/v1": {"roles"},
    "scheduling.k8s.io/v1": {"priorityclasses"},
    "storage.k8s.io/v1": {"csinodes"},
}


def aggregated(k8s):
    """Resources by name, by group and version."""
    found = {}
    for root in ("/api", "/apis"):
        answer = k8s.send("GET", root, headers={"Accept": AGGREGATED})
        assert (answer.headers["Content-Type"], answer.body["kind"]) == (AGGREGATED, "APIGroupDiscoveryList")
        for group in answer.body["items"]:
            for each in group["versions"]:
                name = f"{group['metadata'].get('name', '')}/{each['version']}".lstrip("/")
                found[name] = {resource["resource"]: resource for resource in each.get("resources", ())}
    return found


def known_to_kubectl(k8s, tmp_path):
    """Its resources, which must have cost it no request for a single group."""
    done = Kubectl(k8s.kubeconfig).run("api-resources", "--output=name", "--v=6", f"--cache-dir={tmp_path}")
    assert re.search(r"/apis\?", done.stderr), done.stderr
    assert not re.search(r"https://[^/]+/apis?/\w", done.stderr), done.stderr
    return set(done.stdout.split())


def define(k8s, *versions, **spec):
    """Returns the group of the new kind `Thing`."""
    group = f"{k8s.namespace}.example.test"
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    name = name_of(k8s.create(head | definition(*versions, group=group, **spec)))
    k8s.wait("customresourcedefinitions", name, lambda found: is_true(found, "Established"))
    return group


@pytest.mark.conformance("sig-api-machinery", "Two requests with the aggregated media type list the built-in resources")
def test_aggregated_discovery_has_the_built_in_resources(k8s):
    found = aggregated(k8s)
    assert {name: wanted & found[name].keys() for name, wanted in BUILT_IN.items()} == BUILT_IN
    deployments = found["apps/v1"]["deployments"]
    assert (deployments["scope"], deployments["responseKind"]["kind"]) == ("Namespaced", "Deployment")
    assert {each["subresource"] for each in deployments["subresources"]} == {"scale", "status"}
    assert k8s.call("GET", "/apis")["kind"] == "APIGroupList"


@pytest.mark.conformance("sig-api-machinery", "A custom resource enters and leaves aggregated discovery with its CRD")
def test_aggregated_discovery_follows_a_definition(k8s):
    scale = {"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"}
    group = define(k8s, version(subresources={"status": {}, "scale": scale}))
    things = k8s.eventually(lambda: aggregated(k8s).get(f"{group}/v1"))["things"]
    assert things["responseKind"] == {"group": group, "version": "v1", "kind": "Thing"}
    assert {each["subresource"]: each["responseKind"] for each in things["subresources"]} == {
        "status": things["responseKind"],
        "scale": {"group": "autoscaling", "version": "v1", "kind": "Scale"},
    }
    k8s.delete("customresourcedefinitions", f"things.{group}")
    k8s.eventually(lambda: f"{group}/v1" not in aggregated(k8s))


@pytest.mark.conformance("sig-api-machinery", "kubectl learns built-in and custom resources from aggregated discovery")
def test_kubectl_needs_only_aggregated_discovery(k8s, tmp_path):
    group = define(k8s)
    k8s.eventually(lambda: f"{group}/v1" in aggregated(k8s))
    built_in = {f"{each}.{name.rpartition('/')[0]}".rstrip(".") for name in BUILT_IN for each in BUILT_IN[name]}
    assert known_to_kubectl(k8s, tmp_path) >= {*built_in, f"things.{group}"}


@pytest.mark.conformance("sig-api-machinery", "Selectable fields filter lists, watches and deletes in each version")
def test_custom_resources_are_selected_by_their_fields(k8s):
    def convert(request):
        """v1 has `seat: 12a`, where v2 has `row: 12` and `letter: a`."""
        for obj in request["objects"]:
            if "seat" in obj:
                seat = obj.pop("seat")
                obj.update(row=int(seat[:-1]), letter=seat[-1])
            else:
                obj["seat"] = f"{obj.pop('row')}{obj.pop('letter')}"
            obj["apiVersion"] = request["desiredAPIVersion"]
        return {"result": {"status": "Success"}, "convertedObjects": request["objects"]}

    def selectable(name, **types):
        fields = [{"jsonPath": f".{field}"} for field in types]
        return version(name, {field: {"type": kind} for field, kind in types.items()}, selectableFields=fields)

    hook = {"clientConfig": serve_webhook(k8s, convert), "conversionReviewVersions": ["v1"]}
    versions = selectable("v1", seat="string"), selectable("v2", row="integer", letter="string")
    group = define(k8s, *versions, conversion={"strategy": "Webhook", "webhook": hook})
    old, new = (f"/apis/{group}/{name}/namespaces/{k8s.namespace}/things" for name in ("v1", "v2"))

    def selected(path, selector):
        return [*map(name_of, k8s.call("GET", path, fieldSelector=selector)["items"])]

    def until_the_end(events):
        return [(kind, name_of(obj)) for kind, obj in itertools.takewhile(lambda e: name_of(e[1]) != "end", events)]

    since = k8s.eventually(lambda: k8s.send("GET", new), lambda answer: answer.code == 200).body["metadata"]
    by_seat = k8s.watch(old, fieldSelector="seat=1a", resourceVersion=since["resourceVersion"])
    by_row = k8s.watch(new, fieldSelector="row=1", resourceVersion=since["resourceVersion"])
    for name, row, letter in (("ann", 1, "a"), ("bob", 1, "b"), ("cy", 2, "a")):
        k8s.call("POST", new, manifest(f"{group}/v2", "Thing", name, row=row, letter=letter))
    assert selected(new, "row=1") == ["ann", "bob"]
    assert selected(new, "row=1,letter!=a") == selected(old, "seat=1b") == ["bob"]
    assert k8s.send("GET", old, fieldSelector="row=1").code == 400
    from_now = k8s.watch(new, fieldSelector="letter=a,row=2")
    assert next(from_now)[1]["metadata"]["name"] == "cy"

    k8s.call("DELETE", new, fieldSelector="row=1,letter=a")
    for name, row in (("bob", 3), ("cy", 1)):
        k8s.call("PATCH", f"{new}/{name}", {"row": row}, {"Content-Type": MERGE})
    assert (selected(new, "row=1"), selected(old, "seat!=1a")) == (["cy"], ["bob"])
    k8s.call("POST", old, manifest(f"{group}/v1", "Thing", "end", seat="1a"))
    assert until_the_end(by_seat) == [("ADDED", "ann"), ("DELETED", "ann"), ("ADDED", "cy")]
    assert until_the_end(by_row) == [
        ("ADDED", "ann"),
        ("ADDED", "bob"),
        ("DELETED", "ann"),
        ("DELETED", "bob"),
        ("ADDED", "cy"),
    ]
    assert next(from_now)[0] == "DELETED"


def template(name):
    return manifest("v1", "PodTemplate", name, template=pod_template())


def page(k8s, limit, token=""):
    return k8s.send("GET", k8s.path("podtemplates"), limit=limit, **{"continue": token})


def read_on(k8s, token, wanted):
    """Follows a token to the end in pages of growing size. Returns the one version that all of them have."""
    versions, limit = set(), 1
    while token:
        body = page(k8s, limit := limit + 1, token).body
        assert [*map(name_of, body["items"])] == wanted[:limit]
        wanted, token = wanted[limit:], body["metadata"].get("continue")
        assert (body["metadata"].get("remainingItemCount"), bool(token)) == (len(wanted) or None, bool(wanted))
        versions.add(body["metadata"]["resourceVersion"])
    (only,) = versions
    return only


@pytest.mark.conformance("sig-api-machinery", "The pages of a list show one moment, and count what remains")
def test_a_list_comes_in_pages(k8s):
    names = [name_of(k8s.create(template(f"t-{number:02}"))) for number in range(30)]
    first = page(k8s, 7).body
    assert ([*map(name_of, first["items"])], first["metadata"]["remainingItemCount"]) == (names[:7], 23)
    k8s.delete("podtemplates", "t-20")
    k8s.create(template("t-99"))
    assert read_on(k8s, first["metadata"]["continue"], names[7:]) == first["metadata"]["resourceVersion"]
    assert [*map(name_of, k8s.list("podtemplates"))] == [*names[:20], *names[21:], "t-99"]


@pytest.mark.conformance("sig-api-machinery", "An expired page token is traded for one that goes on in today's list")
@pytest.mark.timeout(900)
def test_a_list_goes_on_after_its_version_is_forgotten(k8s):
    names = [name_of(k8s.create(template(f"t-{number:02}"))) for number in range(12)]
    first = page(k8s, 3).body["metadata"]
    k8s.delete("podtemplates", names.pop(5))
    # Large writes soon exhaust a history that is bounded by size. One that is bounded by time takes ten minutes.
    for number in range(40):
        bulk = {"containers": [{"name": "main", "image": "none", "args": [f"{number:04}" * 250_000]}]}
        k8s.patch("podtemplates", "t-00", {"template": {"spec": bulk}})
    gone = k8s.eventually(lambda: page(k8s, 3, first["continue"]), lambda answer: answer.code != 200, 800)
    assert (gone.code, gone.body["reason"]) == (410, "Expired")
    assert read_on(k8s, gone.body["metadata"]["continue"], names[3:]) != first["resourceVersion"]
