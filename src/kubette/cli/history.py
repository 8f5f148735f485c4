"""`kubette history`."""

import argparse
import re
from collections.abc import Iterator

import msgspec

from kubette.api.objects import Key, Object, dig
from kubette.api.request import Options, Request
from kubette.api.status import ApiError
from kubette.base.errors import UserError
from kubette.cli.connection import Connection, command
from kubette.cli.objects import targets_of
from kubette.cli.output import print_aligned
from kubette.testing.history import describe_change, describe_owners
from kubette.testing.names import Served


@command
def history(server: Connection, options: argparse.Namespace) -> None:
    targets = targets_of(server, options.what, options.namespace)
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
