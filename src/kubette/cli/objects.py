"""`kubette apply`, `get` and `delete`. The server does the work: these only ask and print."""

import argparse
import sys
import time
from collections.abc import Sequence

from kubette.api.ids import SERVICE_ACCOUNTS
from kubette.api.objects import Key, Object, is_terminating, name_of, namespace_of
from kubette.api.request import Options, Request
from kubette.api.status import NotFound
from kubette.base.errors import UserError
from kubette.cli.connection import Connection, command
from kubette.cli.manifests import read_manifests
from kubette.cli.output import print_aligned, print_json
from kubette.schema.bodies import dump_yaml
from kubette.testing.manifests import FOUNDATIONS, apply_request
from kubette.testing.names import Served, find_resource, resource_of

_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
_FOUNDATION_SECONDS = 5


def targets_of(server: Connection, words: Sequence[str], namespace: str) -> list[tuple[Served, Key]]:
    """From `KIND/NAME...`, `KIND NAME...` or `KIND,KIND`."""
    if any("/" in word for word in words):
        pairs = [word.partition("/")[::2] for word in words]
    else:
        pairs = [(kind, name) for kinds in words[:1] for kind in kinds.split(",") for name in words[1:] or [""]]
    return [(served := find_resource(server.served, kind), served.key(namespace, name)) for kind, name in pairs]


def _find(server: Connection, served: Served, key: Key) -> Object | None:
    try:
        found: Object = server.send(Request("get", served.id, *key))
    except NotFound:
        return None
    return found


@command
def apply(server: Connection, options: argparse.Namespace) -> None:
    if not (manifests := read_manifests(options.filename)):
        raise UserError("there are no objects to apply: the files hold only comments or empty documents")
    for written in manifests:
        with written.blamed():
            served = resource_of(server.served, written.obj)
            request = apply_request(written.obj, served, options.namespace, "kubette")
            before = _find(server, served, request.key) if request.name else None
            after = server.send(request)
        same = before and before["metadata"]["resourceVersion"] == after["metadata"]["resourceVersion"]
        print(served.describe(name_of(after)), "unchanged" if same else "configured" if before else "created")
        if served.kind in FOUNDATIONS and written is not manifests[-1]:
            _await_foundation(server, after)


def _await_foundation(server: Connection, obj: Object) -> None:
    """A pod needs its namespace's account, and a custom object its definition, which both take a moment."""
    give_up = time.monotonic() + _FOUNDATION_SECONDS
    while time.monotonic() < give_up:
        if obj["kind"] == "Namespace":
            if _find(server, find_resource(server.served, str(SERVICE_ACCOUNTS)), Key(name_of(obj), "default")):
                return
        else:
            server.rediscover()
            if any(str(each.id) == name_of(obj) for each in server.served):
                return
        time.sleep(0.02)


@command
def get(server: Connection, options: argparse.Namespace) -> None:
    targets = targets_of(server, options.what, "" if options.all_namespaces else options.namespace)
    objects: list[Object] = []
    for index, (served, key) in enumerate(targets):
        request = Request("get", served.id, *key, options=Options.of(labelSelector=options.selector))
        if options.output in (None, "wide"):
            print(end="\n" if index else "")
            _print_table(server.send(request, _TABLE), served, key, options)
        else:
            found, kind = server.send(request), {"apiVersion": served.id.api_version, "kind": served.kind}
            objects += [kind | each for each in ([found] if key.name else found["items"])]
    for obj in objects:
        obj["metadata"].pop("managedFields", None)
    is_single = len(targets) == 1 and targets[0][1].name and objects
    whole = objects[0] if is_single else {"apiVersion": "v1", "kind": "List", "items": objects}
    if options.output == "name":
        print("".join(f"{obj['kind'].lower()}/{name_of(obj)}\n" for obj in objects), end="")
    elif options.output == "json":
        print_json(whole)
    elif options.output == "yaml":
        sys.stdout.buffer.write(dump_yaml(whole))


def _print_table(table: Object, served: Served, key: Key, options: argparse.Namespace) -> None:
    if not table.get("rows"):
        print(f"No {served.id.plural} found{f' in {key.namespace}' if key.namespace else ''}.", file=sys.stderr)
        return
    columns = table["columnDefinitions"]
    shown = [index for index, column in enumerate(columns) if options.output == "wide" or not column["priority"]]
    spans = served.namespaced and not key.namespace
    rows = [["NAMESPACE"] * spans + [columns[index]["name"].upper() for index in shown]]
    for row in table["rows"]:
        cells = ["" if row["cells"][index] is None else str(row["cells"][index]) for index in shown]
        rows.append([namespace_of(row["object"])] * spans + cells)
    print_aligned(rows)


@command
def delete(server: Connection, options: argparse.Namespace) -> None:
    targets = targets_of(server, options.what, options.namespace)
    for written in sorted(read_manifests(options.filename), key=lambda each: each.obj["kind"] in FOUNDATIONS):
        with written.blamed():
            served = resource_of(server.served, obj := written.obj)
        targets.append((served, served.key(namespace_of(obj) or options.namespace, name_of(obj))))
    if not targets or not all(key.name for _, key in targets):
        raise UserError("name each object to delete, as KIND/NAME or with --filename")
    missing = []
    for served, key in targets:
        try:
            left = server.send(Request("delete", served.id, *key, body={"propagationPolicy": "Background"}))
            print(served.describe(key.name), "is being deleted" if is_terminating(left) else "deleted")
        except NotFound as error:
            missing.append(str(error))
    if missing:
        raise UserError("; ".join(missing))
