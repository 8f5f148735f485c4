"""Pods that run a shell script, and what they print."""

from tests.e2e.scenario import IMAGE, pod


def container(name, script, **fields):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **fields}


def start(k8s, name, *containers, **spec):
    manifest = pod(name, restartPolicy="Never", terminationGracePeriodSeconds=0, **spec)
    manifest["spec"]["containers"] = list(containers)
    k8s.create(manifest)


def status(k8s, pod_name, name="main", state="terminated"):
    """Of a container, once it is in that state."""

    def read():
        statuses = k8s.get("pods", pod_name)["status"].get("containerStatuses", ())
        return next((each for each in statuses if each["name"] == name), {})

    return k8s.eventually(read, lambda found: state in found["state"])


def output(k8s, pod_name, name="main"):
    """The words that a container printed, once it has ended."""
    status(k8s, pod_name, name)
    return k8s.call("GET", k8s.path("pods", pod_name, "log"), container=name).decode().split()


def complaint(k8s, pod_name, reason):
    """The message of the pod's event with that reason."""
    messages = k8s.eventually(lambda: [each["message"] for each in k8s.events(pod_name) if each["reason"] == reason])
    return messages[0]


def node_of(k8s, pod_name):
    return k8s.get("nodes", k8s.wait("pods", pod_name, lambda found: found["spec"]["nodeName"])["spec"]["nodeName"])
