"""Custom resource definitions and webhooks for tests."""

import base64
import contextlib
import ssl
import tempfile
from pathlib import Path

import yaml
from aiohttp import web

from kubette.api.ids import CUSTOM_RESOURCE_DEFINITIONS, ResourceId
from kubette.api.status import Invalid
from kubette.base.pki import Authority

THINGS = ResourceId("example.com", "v1", "things")
OVENS = ResourceId("kitchen.example.com", "v1", "ovens")


def kitchen(name):
    """An object of the manifests that set every field."""
    text = (Path(__file__).parents[1] / "manifests/every_field/apiextensions.yaml").read_text()
    return next(each for each in yaml.load_all(text, yaml.CSafeLoader) if each["metadata"]["name"].startswith(name))


def version(name="v1", properties=None, **more):
    schema = {"type": "object", "properties": properties or {}}
    return {"name": name, "served": True, "storage": name == "v1", "schema": {"openAPIV3Schema": schema}, **more}


def definition(*versions, plural="things", kind="Thing", **spec):
    names = {"plural": plural, "kind": kind}
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": names,
        "versions": [*versions] or [version()],
        **spec,
    }
    return {"metadata": {"name": f"{plural}.{spec['group']}"}, "spec": spec}


def thing(name="a", at="v1", **fields):
    metadata = {"name": name, "namespace": "default", **fields.pop("metadata", {})}
    return {"apiVersion": f"example.com/{at}", "kind": "Thing", "metadata": metadata, **fields}


async def install(cluster, crd):
    """Creates or changes a definition, and lets it take effect."""
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    await cluster.client.apply(CUSTOM_RESOURCE_DEFINITIONS, head | crd, "test")
    await cluster.settle()


async def causes(write):
    """The causes for which a write is refused, such as `spec.size Required`."""
    try:
        await write
    except Invalid as error:
        return {f"{each['field']} {each['reason'].removeprefix('FieldValue')}" for each in error.details["causes"]}
    return set()


@contextlib.asynccontextmanager
async def webhook(handler, host="127.0.0.1"):
    """Serves on loopback with a certificate for `host`. Gives the port and the caBundle."""
    authority, tls = Authority.create("webhook"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as pem:
        pem.write(b"".join(authority.issue_server("webhook", [host])))
        pem.flush()
        tls.load_cert_chain(pem.name)
    runner = web.ServerRunner(web.Server(handler, handler_cancellation=True), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        yield runner.addresses[0][1], base64.b64encode(authority.certificate).decode()
    finally:
        await runner.cleanup()
