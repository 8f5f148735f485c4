"""What the scenarios of this folder are written with."""

from tests.e2e.scenario import IMAGE

STAY = "trap 'exit 0' TERM; sleep 100000 & wait"


def shell(name, script=STAY, **more):
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], **more}


def pod_of(name, *containers, metadata=None, **spec):
    meta = {"name": name, **(metadata or {})}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": {"containers": containers, **spec}}


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def secret(name, **data):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}


def service(name, *ports, **spec):
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": ports, **spec}}


def mounts(*names):
    return [{"name": name, "mountPath": f"/{name}"} for name in names]


def run(script):
    return {"exec": {"command": ["sh", "-c", script]}}


def statuses(pod):
    lists = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
    return {entry["name"]: entry for name in lists for entry in pod["status"].get(name, ())}


def state(pod, container):
    """The reason, or `running`."""
    ((kind, details),) = statuses(pod)[container]["state"].items()
    return details.get("reason", kind)


def in_phase(k8s, name, phase):
    return k8s.wait("pods", name, lambda pod: pod["status"]["phase"] == phase)


def sh(k8s, pod, script, container=""):
    return k8s.kubectl("exec", pod, f"--container={container}", "--", "sh", "-c", script)


def log(k8s, pod, container="", **options):
    return k8s.call("GET", k8s.path("pods", pod, "log"), container=container, **options).decode()


def event(k8s, pod, reason, text=""):
    """Waits for one whose message has the text."""

    def found():
        return [each for each in k8s.events(pod) if each["reason"] == reason and text in each["message"]]

    return k8s.eventually(found)[0]
