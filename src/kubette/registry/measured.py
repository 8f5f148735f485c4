"""Counts and times the requests that a pipeline serves."""

import time

from kubette.api.ids import ResourceId
from kubette.api.replies import Handler, Reply, Single
from kubette.api.request import Request
from kubette.api.status import ApiError
from kubette.base.metrics import Labels, Metrics
from kubette.registry.catalog import Catalog

_VERBS = {"create": "POST", "update": "PUT", "deletecollection": "DELETE"}
_LABELS = ("verb", "group", "version", "resource", "subresource")


def measured(pipeline: Handler, catalog: Catalog, metrics: Metrics) -> Handler:
    totals = metrics.counter("apiserver_request_total", "Requests by outcome.", *_LABELS, "code")
    durations = metrics.durations("apiserver_request_duration_seconds", "Time until the answer begins.", *_LABELS)
    known: dict[tuple[str, ResourceId, str], Labels] = {}

    def labels_of(verb: str, resource: ResourceId, subresource: str) -> Labels | None:
        # What callers make up must not become labels without end.
        if resource in catalog and (not subresource or catalog[resource].subresource(subresource)):
            known[verb, resource, subresource] = (_VERBS.get(verb) or verb.upper(), *resource, subresource)
        return known.get((verb, resource, subresource))

    async def handle(request: Request) -> Reply:
        started, code = time.perf_counter(), 500
        try:
            reply = await pipeline(request)
            code = reply.code if isinstance(reply, Single) else 200
            return reply
        except ApiError as error:
            code = error.code
            raise
        finally:
            asked = request.verb, request.resource, request.subresource
            if labels := known.get(asked) or labels_of(*asked):
                totals[*labels, str(code)] += 1
                durations.observe(labels, time.perf_counter() - started)

    return handle
