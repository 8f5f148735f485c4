"""`kubette status`."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator

import msgspec
from prometheus_client.parser import text_string_to_metric_families

from kubette.api.conditions import find_condition
from kubette.api.ids import COMPONENT_STATUSES, NODES, PODS, ResourceId
from kubette.api.objects import Object, annotations_of, dig, name_of
from kubette.api.request import Options, Request
from kubette.api.status import ApiError
from kubette.cli.connection import Connection, command
from kubette.cli.output import in_units, print_aligned, print_json
from kubette.node.node_status import RUNTIME_ANNOTATION

_PAGE = 2000


@command
def status(server: Connection, options: argparse.Namespace) -> None:
    report = _report(server)
    (print_json if options.output else _print_text)(report)
    if not report["healthy"]:
        sys.exit(1)


def _report(server: Connection) -> Object:
    version = msgspec.json.decode(server.page("/version"))["gitVersion"]
    components, nodes = _components(server), _nodes(server)
    return {
        "server": server.url,
        "version": version,
        "healthy": "failing" not in components.values() and all(node["ready"] for node in nodes),
        "components": components,
        "nodes": nodes,
        "store": _store(server),
    }


def _listed(server: Connection, resource: ResourceId) -> Iterator[Object]:
    after = ""
    while True:
        page = server.send(Request("list", resource, options=Options.of(limit=_PAGE, **{"continue": after})))
        yield from page["items"]
        if not (after := dig(page, "metadata", "continue")):
            return


def _components(server: Connection) -> dict[str, str]:
    runs = {name_of(each): each["conditions"][0]["status"] == "True" for each in _listed(server, COMPONENT_STATUSES)}
    states = {name: "ok" if runs[name] else "off" for name in ("controller-manager", "scheduler")}
    try:
        server.page("/readyz/etcd")
    except ApiError:
        return {"apiserver": "ok", "store": "failing", **states}
    return {"apiserver": "ok", "store": "ok", **states}


def _nodes(server: Connection) -> list[Object]:
    live = (pod for pod in _listed(server, PODS) if dig(pod, "status", "phase") not in ("Succeeded", "Failed"))
    pods = Counter(pod["spec"].get("nodeName") for pod in live)
    return [
        {
            "name": name_of(node),
            "ready": dig(find_condition(node.get("status", {}), "Ready"), "status") == "True",
            "problems": [
                each["type"]
                for each in dig(node, "status", "conditions", default=())
                if each["type"].endswith(("Pressure", "Unavailable")) and each["status"] == "True"
            ],
            "runtime": annotations_of(node).get(RUNTIME_ANNOTATION, ""),
            "pods": pods[name_of(node)],
        }
        for node in _listed(server, NODES)
    ]


def _store(server: Connection) -> Object:
    families = text_string_to_metric_families(server.page("/metrics").decode())
    totals = {
        each.name: int(sum(sample.value for sample in each.samples)) for each in families if "_storage_" in each.name
    }
    return {
        "objects": totals.get("apiserver_storage_objects", 0),
        "objectBytes": totals.get("kubette_storage_object_bytes", 0),
        "fileBytes": totals.get("apiserver_storage_size_bytes") or None,
    }


def _print_text(report: Object) -> None:
    store = report["store"]
    on_disk = f", in {in_units(store['fileBytes'])} of files" if store["fileBytes"] else ""
    print(f"Kubernetes {report['version']} at {report['server']}")
    print(f"{store['objects']:,} objects of {in_units(store['objectBytes'])}{on_disk}\n")
    print_aligned([("COMPONENT", "STATUS"), *report["components"].items()])
    rows = [
        (n["name"], ",".join(["Ready" if n["ready"] else "NotReady", *n["problems"]]), n["runtime"], str(n["pods"]))
        for n in report["nodes"]
    ]
    if rows:
        print()
        print_aligned([("NODE", "STATUS", "RUNTIME", "PODS"), *rows])
    if report["components"]["store"] != "ok":
        print("\nThe store takes no writes. Make room on the data directory's disk or, on etcd, see to its members.")
    if any(node["problems"] or not node["ready"] for node in report["nodes"]):
        print("\n`kubette get node/NAME -o yaml` says what a node lacks, in its conditions.")
