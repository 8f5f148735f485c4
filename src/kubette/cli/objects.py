"""`kubette apply`, `get`, `logs`, `delete` and `history`. The server does the work: these only ask and print."""

import argparse
import re
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from kubette.api.ids import PODS, SERVICE_ACCOUNTS
from kubette.api.objects import Key, Object, dig, is_terminating, name_of, namespace_of
from kubette.api.request import Options, Request
from kubette.api.status import ApiError, NotFound
from kubette.base.errors import UserError
from kubette.cli.connection import Connection, command
from kubette.cli.output import print_aligned, print_json
from kubette.schema.bodies import dump_yaml
from kubette.testing.history import describe_change, describe_owners
from kubette.testing.manifests import FOUNDATIONS, apply_request, parse_manifest, read_manifest
from kubette.testing.names import Served, find_resource, resource_of

_TABLE = "application/json;as=Table;v=v1;g=meta.k8s.io"
_FOUNDATION_SECONDS = 5


def _manifests(names: Sequence[str]) -> list[Object]:
    return [
        obj
        for name in names
        for obj in (parse_manifest(sys.stdin.buffer.read(), "the input") if name == "-" else read_manifest(Path(name)))
    ]


def _targets(server: Connection, words: Sequence[str], namespace: str) -> list[tuple[Served, Key]]:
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
    if not (objects := _manifests(options.filename)):
        raise UserError("there are no objects to apply")
    for obj in sorted(objects, key=lambda obj: obj["kind"] not in FOUNDATIONS):
        served = resource_of(server.served, obj)
        request = apply_request(obj, served, options.namespace, "kubette")
        before = _find(server, served, request.key) if request.name else None
        after = server.send(request)
        same = before and before["metadata"]["resourceVersion"] == after["metadata"]["resourceVersion"]
        print(served.describe(name_of(after)), "unchanged" if same else "configured" if before else "created")
        if obj["kind"] in FOUNDATIONS and obj is not objects[-1]:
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
    targets = _targets(server, options.what, "" if options.all_namespaces else options.namespace)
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
        print(dump_yaml(whole).decode(), end="")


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
def logs(server: Connection, options: argparse.Namespace) -> None:
    kind, _, name = options.pod.rpartition("/")
    if kind and find_resource(server.served, kind).id != PODS:
        raise UserError("logs takes the name of a pod: `kubette get pods` lists them")
    asked = Options.of(container=options.container, follow=options.follow, previous=options.previous)
    with server.open(Request("get", PODS, options.namespace, name, "log", asked), "*/*") as response:
        while chunk := response.read1():
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()


@command
def delete(server: Connection, options: argparse.Namespace) -> None:
    targets = _targets(server, options.what, options.namespace)
    for obj in sorted(_manifests(options.filename), key=lambda obj: obj["kind"] in FOUNDATIONS):
        served = resource_of(server.served, obj)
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


@command
def history(server: Connection, options: argparse.Namespace) -> None:
    targets = _targets(server, options.what, options.namespace)
    if len(targets) != 1 or not targets[0][1].name:
        raise UserError("name one object, as KIND/NAME")
    served, key = targets[0]
    rows, last = [], None
    events = list(_remembered(server, served, key))
    # The server forgets changes after five to ten minutes. Of the time before, only the managers' records are left.
    if not events or events[0]["type"] != "ADDED":
        last = events[0]["object"] if events else server.send(Request("get", served.id, *key))
        rows += [(when, manager, f"holds {fields}") for when, manager, fields in describe_owners(last)]
    for event in events:
        obj = event["object"]
        times = {manager: when for when, manager, _ in describe_owners(obj)}
        now = None if event["type"] == "DELETED" else obj
        for manager, line in describe_change(last, now):
            when = times.get(manager) or (dig(obj, "metadata", "creationTimestamp") if last is None else "")
            rows.append((when or "-", manager or "-", line))
        last = now
    print_aligned([("TIME", "MANAGER", "CHANGE"), *rows])


def _remembered(server: Connection, served: Served, key: Key, since: int = 1) -> Iterator[Object]:
    """The object's events from as far back as the server can go, which its refusal of an earlier start names."""
    asked = Options.of(fieldSelector=f"metadata.name={key.name}", resourceVersion=since, timeoutSeconds=1)
    with server.open(Request("watch", served.id, key.namespace, options=asked)) as response:
        for event in map(msgspec.json.decode, response):
            if event["type"] != "ERROR":
                yield event
            elif (oldest := re.search(r"\((\d+)\)", event["object"]["message"])) and int(oldest[1]) > since:
                yield from _remembered(server, served, key, int(oldest[1]))
            else:
                raise ApiError.from_status(event["object"])
