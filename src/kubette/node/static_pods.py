"""Pods that a node runs from files, and the mirror pods that show them in the API."""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeAlias

import msgspec

from kubette.api.ids import PODS
from kubette.api.objects import Key, Object, annotations_of, dig, is_terminating, key_of, name_of, put, uid_of
from kubette.api.status import ApiError, ServiceUnavailable
from kubette.api.timestamps import format_time
from kubette.base.clock import Clock
from kubette.base.errors import UserError
from kubette.client.client import Client
from kubette.rules.pod_references import MIRROR_ANNOTATION
from kubette.rules.qos import qos_class

log = logging.getLogger(__name__)

ReadPod: TypeAlias = Callable[[Path, str], Object]
"""The valid pod in a file, with its defaults, as the named node runs it. Raises UserError."""

_SCAN_SECONDS = 1


def mirrored_uid(pod: Object) -> str | None:
    """That of the static pod which this one mirrors."""
    return annotations_of(pod).get(MIRROR_ANNOTATION)


class _File(NamedTuple):
    version: object
    pod: Object | None
    """The last valid one, so that a slip in an editor stops nothing."""


class StaticPods:
    def __init__(
        self, node: str, client: Client, clock: Clock, changed: Callable[[Object | None, Object | None], None]
    ) -> None:
        """`changed` gets a pod as it was and as it is, as from an informer."""
        self._node, self._client, self._clock, self._changed = node, client, clock, changed
        self._files: dict[Path, _File] = {}
        self._wanted: dict[Key, Object] = {}
        self._pods: dict[Key, Object] = {}
        """The one of each name that runs, or has yet to end."""
        self._complaints: dict[object, str] = {}
        self._revision = 0

    async def follow(self, path: Path, read: ReadPod) -> None:
        while True:
            # Files change in real time, whatever the cluster's clock says.
            await asyncio.sleep(_SCAN_SECONDS)
            self.scan(path, read)

    def scan(self, path: Path, read: ReadPod) -> None:
        try:
            paths = sorted(path.iterdir()) if path.is_dir() else [path]
            found = {each: each.stat() for each in paths if each.is_file() and not each.name.startswith(".")}
        except OSError as error:
            self._complain(path, f"cannot look for static pods: {error}")
            return
        self._files = {
            each: self._read(each, (stat.st_ino, stat.st_ctime_ns, stat.st_size), read) for each, stat in found.items()
        }
        self._wanted = {}
        for each, (_, pod) in self._files.items():
            if pod and self._wanted.setdefault(key_of(pod), pod) is not pod:
                self._complain(each, f"{each} is ignored: an earlier file has the static pod {key_of(pod)} too")
        for key in self._wanted.keys() | self._pods.keys():
            self._converge(key)

    def _read(self, path: Path, version: object, read: ReadPod) -> _File:
        known = self._files.get(path, _File(None, None))
        if known.version == version:
            return known
        try:
            pod = read(path, self._node)
        except UserError as error:
            log.warning("%s", error)
            return known._replace(version=version)
        meta = pod["metadata"]
        meta["uid"] = hashlib.sha256(msgspec.json.encode(pod, order="sorted")).hexdigest()[:32]
        origin = {"source": "file", "hash": meta["uid"], "seen": format_time(self._clock.now())}
        meta["annotations"] = dict(annotations_of(pod)) | {f"kubernetes.io/config.{k}": v for k, v in origin.items()}
        return _File(version, pod)

    def _converge(self, key: Key) -> None:
        """Another pod of the name starts only once this one has ended."""
        pod, wanted = self._pods.get(key), self._wanted.get(key)
        if pod is None and wanted:
            self._store(key, wanted)
        elif pod and not is_terminating(pod) and (wanted is None or uid_of(wanted) != uid_of(pod)):
            ending = {"deletionTimestamp": format_time(self._clock.now())}
            self._store(key, pod | {"metadata": pod["metadata"] | ending})

    def _store(self, key: Key, pod: Object) -> None:
        self._revision += 1
        old = self._pods.get(key)
        self._pods[key] = pod | {"metadata": pod["metadata"] | {"resourceVersion": str(self._revision)}}
        self._changed(old, self._pods[key])

    def _complain(self, subject: object, message: str) -> None:
        if self._complaints.get(subject) != message:
            self._complaints[subject] = message
            log.warning("%s", message)

    def find(self, key: Key, uid: str, mirror: Object | None) -> Object | None:
        if (pod := self._pods.get(key)) is None or uid_of(pod) != uid:
            return None
        if "status" not in pod:
            # The mirror remembers it for an agent that has restarted.
            status = mirror["status"] if mirror and mirrored_uid(mirror) == uid else {"phase": "Pending"}
            self._store(key, pod | {"status": status | {"qosClass": qos_class(pod)}})
        return self._pods[key]

    def get(self, key: Key) -> Object | None:
        return self._pods.get(key)

    def has(self, pod: Object) -> bool:
        return key_of(pod) in self._pods and uid_of(self._pods[key_of(pod)]) == uid_of(pod)

    def note_status(self, key: Key, status: Object) -> None:
        if status != self._pods[key].get("status"):
            self._store(key, self._pods[key] | {"status": status})

    def forget(self, key: Key) -> None:
        """For a pod that was told to end, and has."""
        self._changed(self._pods.pop(key), None)
        self._converge(key)

    async def mirror(self, key: Key, mirror: Object | None, node: Callable[[], Object]) -> None:
        """Take the next step towards a mirror of the pod, or towards none if it is gone. `mirror` has its name now."""
        pod = self._pods.get(key)
        if mirror and mirrored_uid(mirror) is not None:
            if pod is None or mirrored_uid(mirror) != uid_of(pod) or is_terminating(mirror):
                await self._client.delete(PODS, key, uid=uid_of(mirror), grace=0)
                self._changed(None, pod)
            elif "status" in pod:
                status = dict(pod["status"])
                put(status, "qosClass", dig(mirror, "status", "qosClass"))
                await self._client.update_status(PODS, mirror, status)
        elif pod and not is_terminating(pod):
            try:
                await self._client.create(PODS, _mirror_of(pod, node()))
            except ApiError as error:
                self._complain(key, f"the static pod {key} has no mirror pod: {error}")
                raise ServiceUnavailable(str(error)) from None


def _mirror_of(pod: Object, node: Object) -> Object:
    owner = {"apiVersion": "v1", "kind": "Node", "name": name_of(node), "uid": uid_of(node), "controller": True}
    meta = {field: pod["metadata"][field] for field in ("name", "namespace", "labels") if field in pod["metadata"]}
    meta |= {"annotations": {**annotations_of(pod), MIRROR_ANNOTATION: uid_of(pod)}, "ownerReferences": [owner]}
    return {"metadata": meta, "spec": pod["spec"]}
