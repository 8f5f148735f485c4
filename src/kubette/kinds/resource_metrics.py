"""metrics.k8s.io: what nodes and pods use, asked of the nodes for each request and never stored."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from kubette.api.dialer import Dialer, NodeUsage, Usage
from kubette.api.ids import API_SERVICES, NODE_METRICS, NODES, POD_METRICS, PODS, ResourceId
from kubette.api.objects import Object, carry_over, dig, key_of, name_of
from kubette.api.quantity import Quantity, parse_quantity
from kubette.api.replies import Document, Listing, Reply, Single
from kubette.api.status import ApiError, NotFound
from kubette.api.timestamps import format_time
from kubette.client.client import Client
from kubette.control.reconciler import Context
from kubette.registry.catalog import Catalog
from kubette.registry.columns import NAME, Column, column, field_column
from kubette.registry.form import Form
from kubette.registry.resource import Action, Resource, Write
from kubette.rules.pods import node_name_of
from kubette.schema.model import Schema

_VERBS = ("get", "list")


def serve_resource_metrics(catalog: Catalog, dialer: Dialer, context: Context) -> None:
    """Except while an APIService hands the group to an installed metrics-server."""
    reader = _Reader(context.client, dialer)
    resources = (_resource(NODE_METRICS, "NodeMetrics", reader), _resource(POD_METRICS, "PodMetrics", reader))

    def follow(_: Object | None, api_service: Object | None) -> None:
        if dig(api_service, "spec", "service") is None:
            catalog.add(resource for resource in resources if resource.id not in catalog)
        else:
            for resource in resources:
                catalog.remove(resource.id)

    catalog.add(resources)
    named = f"metadata.name={POD_METRICS.version}.{POD_METRICS.group}"
    context.informers.informer(API_SERVICES, fields=named).cache.observe(follow)


class _Reader:
    def __init__(self, client: Client, dialer: Dialer) -> None:
        self._client, self._dialer = client, dialer

    async def answer(self, write: Write) -> Reply:
        request, resource = write.request, write.resource
        measured = PODS if resource.namespaced else NODES
        if request.verb == "list":
            selectors = request.options.text("labelSelector"), request.options.text("fieldSelector")
            subjects = await self._client.list(measured, request.namespace, *selectors)
            return Listing(resource.id.api_version, resource.kind, await self._measure(write, subjects), {})
        if not (found := await self._measure(write, [await self._client.get(measured, request.key)])):
            raise NotFound.of(resource.id, request.name)
        return Single(found[0])

    async def _measure(self, write: Write, subjects: Sequence[Object]) -> list[Document]:
        """Leaves out what has no figures: a pod that does not run, or a node that cannot be reached."""
        of_pods = write.resource.namespaced
        node_of = node_name_of if of_pods else name_of
        nodes = list(dict.fromkeys(map(node_of, subjects)))
        reports = dict(zip(nodes, await asyncio.gather(*map(self._ask, nodes)), strict=True))
        documents = []
        for subject in subjects:
            report = reports[node_of(subject)]
            if report is None or (of_pods and key_of(subject) not in report.pods):
                continue
            meta = {"creationTimestamp": format_time(write.now)}
            carry_over(meta, subject["metadata"], "name", "namespace", "labels")
            head = {"kind": write.resource.kind, "apiVersion": write.resource.id.api_version, "metadata": meta}
            time = {"timestamp": format_time(report.at), "window": f"{round(report.window, 3):g}s"}
            figures = _of_containers(report.pods[key_of(subject)]) if of_pods else _written(report.total)
            documents.append(Document.of(head | time | figures))
        return documents

    async def _ask(self, node: str) -> NodeUsage | None:
        try:
            return await self._dialer.node(node).usage()
        except ApiError:
            return None


def _written(usage: Usage) -> Object:
    return {
        "usage": {"cpu": str(Quantity(usage.cpu_nanocores)), "memory": str(Quantity.of(usage.memory_bytes, "binary"))}
    }


def _of_containers(usages: Mapping[str, Usage]) -> Object:
    return {"containers": [{"name": name, **_written(usage)} for name, usage in usages.items()]}


def _usage_column(name: str) -> Column:
    def total(metrics: Object) -> str:
        holders: Iterable[Object] = metrics.get("containers") or (metrics,)
        return str(sum((parse_quantity(holder["usage"][name]) for holder in holders), Quantity()))

    return column(name, total)


def _resource(identifier: ResourceId, kind: str, reader: _Reader) -> Resource:
    schema = Schema("object", preserves_unknown=True)
    return Resource(
        identifier,
        kind,
        namespaced=identifier == POD_METRICS,
        verbs=_VERBS,
        subresources=(Action("", Form(identifier.api_version, kind, custom_schema=schema), reader.answer, _VERBS),),
        columns=(NAME, _usage_column("cpu"), _usage_column("memory"), field_column("Window", "window")),
        custom_schema=schema,
    )
