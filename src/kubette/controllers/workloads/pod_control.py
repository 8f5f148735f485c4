"""Creates and deletes a workload's pods, with the Events that go with it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from kubette.api.ids import PODS
from kubette.api.objects import Key, Object, controller_reference, name_of, namespace_of
from kubette.api.status import ApiError
from kubette.client.client import Client
from kubette.control.events import Recorder

_T = TypeVar("_T")

BURST = 500
"""The most pods that one run creates or deletes. Their events start the next run."""
REST_PER_POD = 100e-6
"""A run looks at each of a workload's pods, so their changes gather for this many seconds a pod."""
# Enough to share the cost of a commit, and too few to hold the loop.
_MOST_AT_ONCE = 50


def pod_from_template(owner: Object, template: Object, labels: Mapping[str, str] | None = None) -> Object:
    """Its `spec` and `metadata` are shallow copies: replace their fields, and do not change them in place."""
    source = template.get("metadata", {})
    meta = {
        "generateName": f"{name_of(owner)[:252]}-",
        "namespace": namespace_of(owner),
        "labels": {**source.get("labels", {}), **(labels or {})},
        "annotations": source.get("annotations", {}),
        "finalizers": source.get("finalizers", []),
        "ownerReferences": [controller_reference(owner)],
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": dict(template["spec"])}


def namespace_is_ending(error: ApiError) -> bool:
    return error.has_cause("NamespaceTerminating")


async def all_at_once(calls: Iterable[Awaitable[object]]) -> None:
    """Lets every call end, then raises the first failure."""
    calls, outcomes = iter(calls), list[object]()
    while batch := list(islice(calls, _MOST_AT_ONCE)):
        outcomes += await asyncio.gather(*batch, return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome


async def slow_start(items: Sequence[_T], create: Callable[[_T], Awaitable[None]]) -> None:
    """In batches of 1, 2, 4 and so on, so that a template that is refused costs one request."""
    done = 0
    try:
        while batch := items[done : min(2 * done + 1, BURST)]:
            await all_at_once(map(create, batch))
            done += len(batch)
    except ApiError as error:
        if not namespace_is_ending(error):
            raise


class PodControl:
    def __init__(self, client: Client, events: Recorder) -> None:
        self._client, self._events = client, events
        self._turns = asyncio.Semaphore(2 * _MOST_AT_ONCE)
        """For all workloads together."""

    async def create(self, owner: Object, pods: Sequence[Object]) -> None:
        await slow_start(pods, lambda pod: self._create(owner, pod))

    async def delete(self, owner: Object, pods: Sequence[Key]) -> None:
        await all_at_once(self._delete(owner, key) for key in pods[:BURST])

    async def _create(self, owner: Object, pod: Object) -> None:
        try:
            async with self._turns:
                created = await self._client.create(PODS, pod)
        except ApiError as error:
            if not namespace_is_ending(error):
                self._events.warning(owner, "FailedCreate", f"Error creating: {error}")
            raise
        self._events.normal(owner, "SuccessfulCreate", f"Created pod: {name_of(created)}")

    async def _delete(self, owner: Object, key: Key) -> None:
        try:
            async with self._turns:
                existed = await self._client.delete(PODS, key)
        except ApiError as error:
            self._events.warning(owner, "FailedDelete", f"Error deleting: {error}")
            raise
        if existed:
            self._events.normal(owner, "SuccessfulDelete", f"Deleted pod: {key.name}")
