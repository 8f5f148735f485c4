"""What the scenarios of workloads share. Each has one workload, which is called web."""

from tests.e2e.scenario import is_true, name_of, pod_template

WEB = {"app": "web"}


def workload(kind, name="web", template=None, **spec):
    legacy = kind == "ReplicationController"
    return {
        "apiVersion": "v1" if legacy else "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {"selector": WEB if legacy else {"matchLabels": WEB}, "template": template or version(1), **spec},
    }


def version(number, **options):
    return pod_template(WEB | {"version": str(number)}, **options)


def change_template(k8s, resource, template):
    patch = [{"op": "replace", "path": "/spec/template", "value": template}]
    k8s.patch(resource, "web", patch, content_type="application/json-patch+json")


def roll_out(k8s, resource, template=None):
    if template:
        change_template(k8s, resource, template)
    k8s.kubectl("rollout", "status", f"{resource}/web", "--timeout=60s")


def wait_status(k8s, resource, name="web", **counts):
    """Until the controller has seen the present spec, and reports these numbers."""

    def holds(obj):
        seen = obj["status"]["observedGeneration"] == obj["metadata"]["generation"]
        return seen and all(obj["status"].get(field, 0) == count for field, count in counts.items())

    return k8s.wait(resource, name, holds)


def versions(k8s):
    """By pod."""
    return {name_of(pod): int(pod["metadata"]["labels"]["version"]) for pod in k8s.list("pods")}


def uids(k8s):
    return {pod["metadata"]["uid"] for pod in k8s.list("pods")}


def owner_of(obj):
    return next((each["name"] for each in obj["metadata"].get("ownerReferences", ()) if each.get("controller")), None)


def messages(k8s, reason):
    return {event["message"] for event in k8s.events("web") if event["reason"] == reason}


def is_serving(pod):
    return is_true(pod, "Ready") and "deletionTimestamp" not in pod["metadata"]


class PodHistory:
    """Every state that the namespace's pods go through from now on."""

    def __init__(self, k8s):
        self._k8s, self._start = k8s, k8s.call("GET", k8s.path("pods"))

    def states(self):
        """Each is the pods by name."""
        pods, since = {name_of(pod): pod for pod in self._start["items"]}, self._start["metadata"]["resourceVersion"]
        states = [dict(pods)]
        for event in self._k8s.call("GET", self._k8s.path("pods"), watch=1, resourceVersion=since, timeoutSeconds=1):
            if event["type"] == "DELETED":
                del pods[name_of(event["object"])]
            else:
                pods[name_of(event["object"])] = event["object"]
            states.append(dict(pods))
        return states
