"""The target that takes objects the whole way of a write."""

import asyncio
import contextlib
import functools
import tempfile
from pathlib import Path

import msgspec

from kubette.api.objects import dig
from kubette.api.request import APPLY_PATCH, Options, Request
from kubette.api.status import ApiError
from kubette.schema.bodies import parse_json, parse_yaml_documents
from kubette.schema.decode import DecodeError
from tests.fuzz.target import target
from tests.support.clusters import local_cluster
from tests.support.programs import ROOT

# Once stored, these would make the server call somebody, or stand in the way of other requests.
_NEVER_STORED = ("admissionregistration", "apiregistration", "apiextensions", "flowcontrol", "limits")


@functools.cache
def _manifests():
    paths = sorted((ROOT / "tests/manifests/every_field").glob("*.yaml"))
    return [(path.stem, obj) for path in paths for obj in parse_yaml_documents(path.read_bytes())]


@contextlib.contextmanager
def _server():
    """Gives what tries an object as a create, an apply, an update and an update of its status, without storing it."""

    async def write(obj, verbs, **options):
        accepted, name = False, dig(obj, "metadata", "name")
        for resource in cluster.running.plane.catalog:
            if (resource.id.api_version, resource.kind) == (dig(obj, "apiVersion"), dig(obj, "kind")):
                place = resource.id, "default" * resource.namespaced
                for verb, subresource in verbs:
                    request = Request(verb, *place, "" if verb == "create" else str(name), subresource, body=obj)
                    request.options = Options.of(**options, fieldManager="fuzz")
                    request.patch_type = APPLY_PATCH if verb == "patch" else ""
                    with contextlib.suppress(ApiError):
                        await cluster.client.send(request)
                        accepted = True
        return accepted

    verbs = (("create", ""), ("patch", ""), ("update", ""), ("update", "status"))
    with tempfile.TemporaryDirectory() as directory, asyncio.Runner() as runner:
        stack = contextlib.AsyncExitStack()
        # That plugin waits for an account that is missing.
        starting = local_cluster(Path(directory), api_only=True, disable_admission_plugins=("ServiceAccount",))
        cluster = runner.run(stack.enter_async_context(starting))
        try:
            for group, obj in _manifests():
                if group not in _NEVER_STORED:
                    runner.run(write(obj, verbs[:1]))
            yield (lambda obj: runner.run(write(obj, verbs, dryRun="All")),)
        finally:
            runner.run(stack.aclose())


@target(lambda: [msgspec.json.encode(obj) for _, obj in _manifests()], is_json=True, setting=_server)
def writes(data, try_out):
    """Decoding, defaults, field ownership and validation of every kind."""
    try:
        obj = parse_json(data)
    except DecodeError:
        return False
    return try_out(obj)
