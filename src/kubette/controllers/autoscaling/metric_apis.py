"""Reads the resource, custom and external metrics APIs."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from kubette.api.ids import POD_METRICS, ResourceId
from kubette.api.objects import Object, name_of
from kubette.api.quantity import parse_quantity
from kubette.api.replies import Listing, Single
from kubette.api.request import Options, Request
from kubette.api.selectors import Selector
from kubette.api.status import ApiError, NotFound
from kubette.api.timestamps import parse_duration, parse_time
from kubette.client.client import Client
from kubette.control.discovery import Discovery
from kubette.controllers.autoscaling.replicas import MetricError, Sample


@contextmanager
def _asking(api: str) -> Iterator[None]:
    """These APIs are other people's servers, whose answers may have any shape."""
    try:
        yield
    except ApiError as error:
        raise MetricError(f"unable to fetch metrics from {api} metrics API: {error.message}") from None
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise MetricError(f"unreadable answer from {api} metrics API: {error!r}") from None


def _selector(metric: Object) -> str:
    return str(Selector.of(metric.get("selector", {})))


def _value(item: Object) -> int:
    return parse_quantity(item["value"]).millis


class MetricApis:
    """For the objects of one namespace."""

    def __init__(self, client: Client, discovery: Discovery, namespace: str) -> None:
        self._client, self._discovery, self._namespace = client, discovery, namespace

    async def resource(self, name: str, container: str, pods: str) -> dict[str, Sample]:
        """A pod is left out unless each container that is meant has a figure."""
        samples = {}
        with _asking("resource"):
            for pod in await self._items(self._list(POD_METRICS, pods), "resource"):
                usages = [each["usage"] for each in pod["containers"] if container in ("", each["name"])]
                if usages and all(name in usage for usage in usages):
                    since = parse_time(pod["timestamp"]) - parse_duration(pod["window"])
                    samples[name_of(pod)] = Sample(sum(parse_quantity(usage[name]).millis for usage in usages), since)
        return samples

    async def of_pods(self, metric: Object, pods: str) -> dict[str, Sample]:
        with _asking("custom"):
            items = await self._custom("pods", "*", metric["name"], _selector(metric), pods)
            return {item["describedObject"]["name"]: Sample(_value(item)) for item in items}

    async def of_object(self, metric: Object, described: Object) -> int:
        if (kind := self._discovery.find(described.get("apiVersion", ""), described["kind"])) is None:
            raise MetricError(f'no matches for kind "{described["kind"]}" in "{described.get("apiVersion", "")}"')
        plural, name, below = str(kind.resource), described["name"], metric["name"]
        # Of namespaces, an autoscaler may ask only about its own.
        if plural == "namespaces":
            plural, name, below = "metrics", below, ""
        with _asking("custom"):
            return _value((await self._custom(plural, name, below, _selector(metric)))[0])

    async def external(self, metric: Object) -> int:
        request = self._list(ResourceId("external.metrics.k8s.io", "v1beta1", metric["name"]), _selector(metric))
        with _asking("external"):
            return sum(map(_value, await self._items(request, "external")))

    def _list(self, resource: ResourceId, labels: str) -> Request:
        return Request("list", resource, self._namespace, options=Options.of(labelSelector=labels))

    async def _custom(self, plural: str, name: str, below: str, series: str, labels: str = "") -> list[Object]:
        resource = ResourceId("custom.metrics.k8s.io", "v1beta2", plural)
        options = Options.of(labelSelector=labels, metricLabelSelector=series)
        request = Request("get", resource, self._namespace, name, below, options)
        with suppress(NotFound):
            return await self._items(request, "custom")
        return await self._items(replace(request, resource=resource._replace(version="v1beta1")), "custom")

    async def _items(self, request: Request, api: str) -> list[Object]:
        match await self._client.send(replace(request)):
            case Listing(documents=documents) if documents:
                return [document.decode() for document in documents]
            case Single(document=document) if items := document.decode().get("items"):
                return list(items)
        raise MetricError(f"no metrics returned from {api} metrics API")
