"""Counts and times the requests that a pipeline serves."""

import time

from kubette.api.replies import Handler, Reply, Single
from kubette.api.request import Request
from kubette.api.status import ApiError
from kubette.base.metrics import Metrics
from kubette.registry.catalog import Catalog

_VERBS = {"create": "POST", "update": "PUT", "deletecollection": "DELETE"}
_LABELS = ("verb", "group", "version", "resource", "subresource")


def measured(pipeline: Handler, catalog: Catalog, metrics: Metrics) -> Handler:
    totals = metrics.counter("apiserver_request_total", "Requests by outcome.", *_LABELS, "code")
    durations = metrics.durations("apiserver_request_duration_seconds", "Time until the answer begins.", *_LABELS)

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
            # What callers make up must not become labels without end.
            name = request.subresource
            if request.resource in catalog and (not name or catalog[request.resource].subresource(name)):
                labels = (_VERBS.get(request.verb) or request.verb.upper(), *request.resource, name)
                totals[*labels, str(code)] += 1
                durations.observe(labels, time.perf_counter() - started)

    return handle
