"""Requests in bulk, and the objects that they carry."""

import contextlib
import json
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor

from tests.e2e.scenario import IMAGE
from tests.support.programs import require

CONNECTIONS = 16


def pod_spec(**more):
    container = {
        "name": "main",
        "image": IMAGE,
        "command": ["sleep", "100000"],
        "env": [{"name": "MODE", "value": "bench"}],
        "ports": [{"containerPort": 8080}],
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}},
    }
    return {"containers": [container], "terminationGracePeriodSeconds": 0, **more}


def deployment(name, replicas, **spec):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(**spec)}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}


def account_token(api):
    """Of a service account that RBAC allows to edit the default namespace."""
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "bench"}})
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "bench"}}
    resources = ["pods", "configmaps", "deployments"]
    api.create(rbac | {"kind": "Role", "rules": [{"apiGroups": ["", "apps"], "resources": resources, "verbs": ["*"]}]})
    subjects = [{"kind": "ServiceAccount", "name": "bench"}]
    api.create(rbac | {"kind": "RoleBinding", "roleRef": {"kind": "Role", "name": "bench"}, "subjects": subjects})
    return api.call("POST", api.path("serviceaccounts", "bench", "token"), {"spec": {}})["status"]["token"]


def requests_a_second(api, token, seconds, method, path, body=None, content_type="application/json"):
    """By wrk. In the path and the body, SERIAL becomes a new number each time, and SLOT one of 64."""
    content = f"fill([==[{json.dumps(body)}]==])" if body else "nil"
    script = f"""
        local serial = 0
        local headers = {{Authorization = "Bearer {token}", ["Content-Type"] = "{content_type}"}}
        local function fill(text) return (text:gsub("SERIAL", serial):gsub("SLOT", serial % 64)) end
        function request()
            serial = serial + 1
            return wrk.format("{method}", fill([[{path}]]), headers, {content})
        end"""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as file:
        print(script, file=file, flush=True)
        flags = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "--timeout=30s", f"-s{file.name}"]
        report = subprocess.check_output([require("wrk"), *flags, f"https://{api.address}"], text=True)
    assert "Non-2xx" not in report and "Socket errors" not in report, report
    return float(re.search(r"Requests/sec:\s*(\S+)", report)[1])


def fetch(connection, api, method, path, body=None):
    """The bytes of the answer, on a connection that stays open."""
    content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
    connection.request(method, path, body and json.dumps(body), {"Content-Type": content_type, **api.headers})
    answer = connection.getresponse()
    content = answer.read()
    assert answer.status < 300, content
    return content


def create_all(api, path, objects):
    def create(share):
        with contextlib.closing(api.connect()) as connection:
            for obj in share:
                fetch(connection, api, "POST", path, obj)

    with ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(create, (objects[start::CONNECTIONS] for start in range(CONNECTIONS))))


def changes(api, path, **query):
    """The events from now on. Upstream ends a watch whose reader falls behind, so it resumes as clients do."""
    options = "".join(f"&{name}={value}" for name, value in query.items())

    def follow(since):
        while True:
            with contextlib.closing(api.connect()) as connection:
                connection.request("GET", f"{path}?watch=1&resourceVersion={since}{options}", headers=api.headers)
                for event in map(json.loads, connection.getresponse()):
                    since = event["object"]["metadata"]["resourceVersion"]
                    yield event

    return contextlib.closing(follow(api.call("GET", path, limit=1)["metadata"]["resourceVersion"]))
