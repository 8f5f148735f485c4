"""A small client that knows nothing of kubette: it takes any kubeconfig, and learns resources from discovery."""

import base64
import http.client
import json
import ssl
import tempfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import yaml

MERGE = "application/merge-patch+json"


class Answer(NamedTuple):
    code: int
    body: object
    headers: http.client.HTTPMessage


class Refused(Exception):
    def __init__(self, answer):
        super().__init__(answer.body)
        self.code = answer.code


class Rest:
    """Objects are named as for kubectl: `"pods"`, `"deployments.apps"`."""

    def __init__(self, kubeconfig, namespace="default"):
        self.kubeconfig, self.namespace = kubeconfig, namespace
        config = yaml.safe_load(Path(kubeconfig).read_bytes())

        def entry(kind, name):
            return next(each[kind] for each in config[f"{kind}s"] if each["name"] == name)

        def pem(holder, name):
            if f"{name}-data" in holder:
                return base64.b64decode(holder[f"{name}-data"])
            return (Path(kubeconfig).parent / holder[name]).read_bytes() if name in holder else b""

        context = entry("context", config["current-context"])
        cluster, user = entry("cluster", context["cluster"]), entry("user", context["user"])
        self.address = urlsplit(cluster["server"]).netloc
        self.headers = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        self.authority = pem(cluster, "certificate-authority").decode()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.load_verify_locations(cadata=self.authority)
        if certificate := pem(user, "client-certificate"):
            with tempfile.NamedTemporaryFile() as file:
                file.write(certificate + b"\n" + pem(user, "client-key"))
                file.flush()
                self.tls.load_cert_chain(file.name)
        self.resources = []

    def connect(self):
        return http.client.HTTPSConnection(self.address, context=self.tls, timeout=60)

    def send(self, method, path, body=None, headers=None, **query):
        connection = self.connect()
        try:
            data = body if isinstance(body, bytes | None) else json.dumps(body)
            headers = {"Content-Type": "application/json", "User-Agent": "tests", **self.headers, **(headers or {})}
            connection.request(method, f"{path}?{urlencode(query)}" if query else path, data, headers)
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        plain_json = "json" in reply.headers.get("Content-Type", "") and "Content-Encoding" not in reply.headers
        if plain_json and query.get("watch") and reply.status == 200:
            return Answer(reply.status, [json.loads(line) for line in content.splitlines()], reply.headers)
        return Answer(reply.status, json.loads(content) if plain_json and content else content, reply.headers)

    def call(self, method, path, body=None, headers=None, **query):
        answer = self.send(method, path, body, headers, **query)
        if answer.code >= 300:
            raise Refused(answer)
        return answer.body

    def _discover(self):
        prefixes = ["/api/v1"] + [
            f"/apis/{version['groupVersion']}"
            for group in self.call("GET", "/apis")["groups"]
            for version in group["versions"]
        ]
        answers = [(prefix, self.send("GET", prefix)) for prefix in prefixes]
        self.resources[:] = [
            (prefix, resource)
            for prefix, answer in answers
            if answer.code == 200
            for resource in answer.body["resources"]
            if "/" not in resource["name"]
        ]

    def path(self, what, name="", subresource=""):
        """Of a resource, or of the collection that an object belongs in."""

        def fits(prefix, resource):
            if isinstance(what, dict):
                return prefix.split("/", 2)[2] == what["apiVersion"] and resource["kind"] == what["kind"]
            return what in (resource["name"], f"{resource['name']}.{prefix.split('/')[2]}")

        if not any(fits(*each) for each in self.resources):
            self._discover()
        prefix, resource = next(each for each in self.resources if fits(*each))
        namespace = what["metadata"].get("namespace") if isinstance(what, dict) else None
        scope = f"namespaces/{namespace or self.namespace}" if resource["namespaced"] else ""
        return "/".join(filter(None, (prefix, scope, resource["name"], name, subresource)))

    def create(self, obj):
        return self.call("POST", self.path(obj), obj)

    def get(self, resource, name, subresource=""):
        """None if it is not there."""
        answer = self.send("GET", self.path(resource, name, subresource))
        if answer.code not in (200, 404):
            raise Refused(answer)
        return answer.body if answer.code == 200 else None

    def list(self, resource, labels="", fields=""):
        return self.call("GET", self.path(resource), labelSelector=labels, fieldSelector=fields)["items"]

    def patch(self, resource, name, patch, subresource="", content_type=MERGE):
        return self.call("PATCH", self.path(resource, name, subresource), patch, {"Content-Type": content_type})

    def delete(self, resource, name, **options):
        return self.call("DELETE", self.path(resource, name), options or None)
