"""The class that tests use."""

import asyncio
import builtins
import functools
import os
import shutil
import subprocess
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

from kubette.api.ids import PODS
from kubette.api.jsonpath import JsonPath
from kubette.api.objects import Key, Object, clone, key_of
from kubette.api.replies import Stream
from kubette.api.request import JSON_PATCH, MERGE_PATCH, Options, Request
from kubette.cluster.serving import LOOPBACK
from kubette.cluster.snapshots import Snapshot
from kubette.testing import waiting
from kubette.testing.accounts import write_account
from kubette.testing.core import Core, Target
from kubette.testing.engine import Engine
from kubette.testing.explanations import report
from kubette.testing.faults import Fault, Match
from kubette.testing.manifests import Manifest, read_manifest
from kubette.testing.options import Duration, Node, node_spec, seconds_of
from kubette.testing.redirect import environment_for, redirected
from kubette.testing.requests import Requests

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Cluster(Core):
    """A cluster in memory that runs in a thread of its own for the length of a `with` block.

    Methods block. Each has an awaitable twin of the same name under `aio`.
    """

    @property
    def aio(self) -> "_Twins":
        return _Twins(self)

    @property
    def kubeconfig(self) -> Path:
        """The administrator's."""
        return self._engine.site.kubeconfig

    @property
    def url(self) -> str:
        return self._engine.site.url

    @property
    def now(self) -> datetime:
        """By the cluster's clock."""
        return datetime.fromtimestamp(self._engine.clock.now(), UTC)

    @property
    def requests(self) -> Requests:
        """What outside clients have asked so far."""
        return self._call(lambda engine: Requests(engine.traffic.log))

    def apply(self, manifest: Manifest, *, namespace: str = "default") -> builtins.list[Object]:
        """Create or update objects by server-side apply, and return them as they were stored."""
        objects = read_manifest(manifest)
        return self._run(lambda engine: engine.apply(objects, namespace))

    def get(self, target: Target, *, namespace: str = "default") -> Object:
        served, key = self._find(target, namespace)
        return self._run(lambda engine: engine.running.client.get(served.id, key))

    def list(
        self, resource: str, *, namespace: str | None = "default", labels: str = "", fields: str = ""
    ) -> builtins.list[Object]:
        """With `namespace=None`, in all namespaces."""
        served, key = self._find(resource, namespace or "", named=False)
        if key.name:
            raise ValueError(f"{resource!r} names one object: use get")
        return self._run(lambda engine: engine.running.client.list(served.id, key.namespace, labels, fields))

    def patch(self, target: Target, patch: Any, *, namespace: str = "default", subresource: str = "") -> Object:
        """A dict is a merge patch, and a list is a JSON patch."""
        served, key = self._find(target, namespace)
        body, kind = clone(patch), JSON_PATCH if isinstance(patch, builtins.list) else MERGE_PATCH
        return self._run(
            lambda engine: engine.running.client.patch(served.id, key, body, subresource, patch_type=kind), settle=True
        )

    def delete(
        self,
        target: Target,
        *,
        namespace: str = "default",
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
        grace_period: int | None = None,
    ) -> None:
        """Ask for an object's deletion. Finalizers may keep it: `wait(target, deleted=True)` awaits the end."""
        served, key = self._find(target, namespace)
        body = {"propagationPolicy": propagation, "gracePeriodSeconds": grace_period}
        self._run(lambda engine: engine.running.client.send(Request("delete", served.id, *key, body=body)), settle=True)

    def logs(self, pod: Target, *, namespace: str = "default", container: str = "", previous: bool = False) -> str:
        options = Options.of(container=container, previous=previous)
        request = Request("get", PODS, *_key(pod, namespace), "log", options)

        async def read(engine: Engine) -> str:
            stream = await engine.running.client.send(request)
            assert isinstance(stream, Stream)
            async with aclosing(stream.chunks):
                return b"".join([chunk async for chunk in stream.chunks]).decode()

        return self._run(read)

    def settle(self, *, timeout: Duration = 60) -> None:
        """Return once none of kubette's components has anything left to do. It does not wait for outside code."""
        self._run(lambda engine: engine.clock.settle(seconds_of(timeout, "timeout")))

    def wait(
        self,
        target: Target,
        *,
        namespace: str = "default",
        labels: str = "",
        condition: str = "",
        jsonpath: str = "",
        value: object = None,
        until: Callable[[Any], object] | None = None,
        deleted: bool = False,
        timeout: Duration = 30,
        within: Duration = 900,
    ) -> Any:
        """Wait until an object, or each of a resource, is there and as described, and return it or their list.

        A virtual clock moves on by at most `within`. After `timeout` in real time, TimeoutError says what is wrong.
        """
        __tracebackhide__ = True
        if deleted and (condition or jsonpath or until):
            raise ValueError("an object that is deleted can meet no other goal")
        if value is not None and not jsonpath:
            raise ValueError("value needs a jsonpath")
        JsonPath(jsonpath)
        served, key = self._find(target, namespace, named=False)
        goal = waiting.Goal(condition, jsonpath, value, until, deleted)
        limits = seconds_of(timeout, "timeout"), seconds_of(within, "within")
        found = self._run(lambda engine: waiting.wait(engine, served, key, labels, goal, *limits))
        return None if deleted else found[0] if key.name else found

    def advance(self, duration: Duration) -> None:
        """Move the virtual clock on, as if every timer fired in order."""
        seconds = seconds_of(duration, "the time to advance")
        if not self._options.virtual:
            raise RuntimeError('only a virtual clock can be advanced: give the cluster clock="virtual"')

        async def move(engine: Engine) -> None:
            async with engine.moving:
                await engine.advance_to(engine.clock.now() + seconds)

        self._run(move)

    def script(self, **script: Any) -> None:
        """Say how containers behave: choose them by image, name, namespace, labels or container. See the manual."""
        self._require_simulated("script")
        self._call(lambda engine: engine.running.nodes.script(**script), settle=True)

    def finish(
        self, pod: Target, *, namespace: str = "default", exit_code: int = 0, container: str = "", oom: bool = False
    ) -> None:
        """End a pod's running containers now, sidecars aside, or the one that is named."""
        self._require_simulated("finish")
        key = _key(pod, namespace)
        self._call(
            lambda engine: engine.running.nodes.finish(key, exit_code, container=container, oom=oom), settle=True
        )

    def cpus(self, pod: Target, *, namespace: str = "default", container: str = "") -> set[int]:
        """The CPUs on which a running container may run now: the pod's first, or the one that is named."""
        self._require_simulated("cpus")
        key = _key(pod, namespace)
        return set(self._call(lambda engine: engine.running.nodes.cpus(key, container)))

    def add_node(self, node: Node | None = None) -> str:
        """Run one more node, and return its name."""
        self._require_simulated("add_node")
        spec = self._call(lambda engine: node_spec(node or Node(), len(engine.running.nodes.names)))
        self._run(lambda engine: engine.running.nodes.add(spec), settle=True)
        return spec.name

    def partition(self, node: str) -> None:
        """Cut a node off from the API server. Until it is healed, the cluster cannot tell that from its loss."""
        self._call(lambda engine: engine.partition(node), settle=True)

    def heal(self, node: str) -> None:
        self._call(lambda engine: engine.heal(node), settle=True)

    def fail_requests(
        self,
        *,
        verb: str | Sequence[str] = (),
        resource: str = "",
        namespace: str = "",
        name: str = "",
        user: str = "",
        components: bool = False,
        status: int = 500,
        message: str = "",
        times: int | None = None,
    ) -> Fault:
        """Answer matching requests with an error. With `components`, also those of kubette's own."""
        if not isinstance(status, int) or not 400 <= status <= 599:
            raise ValueError(f"status must be from 400 to 599, not {status!r}")
        match = self._match(verb, resource, namespace, name, user, components)
        return self._add(Fault(match, times, status=status, message=message))

    def delay_requests(
        self,
        duration: Duration,
        *,
        verb: str | Sequence[str] = (),
        resource: str = "",
        namespace: str = "",
        name: str = "",
        user: str = "",
        components: bool = False,
        times: int | None = None,
    ) -> Fault:
        """Hold matching requests back: those of outside clients in real time, and of components by the clock."""
        match = self._match(verb, resource, namespace, name, user, components)
        return self._add(Fault(match, times, delay=seconds_of(duration, "the delay")))

    def drop_watches(self, *, resource: str = "", user: str = "") -> int:
        """End the open watches of outside clients, and return how many there were."""
        match = self._match((), resource, "", "", user, False)
        return self._call(lambda engine: engine.traffic.drop_watches(match))

    def expire_versions(self) -> None:
        """Make every resourceVersion so far too old to watch from. Open watches of outside clients get 410."""
        self._run(Engine.expire_versions)

    def snapshot(self) -> Snapshot:
        """Of real nodes it holds neither containers nor volumes."""
        return self._run(Engine.snapshot)

    def restore(self, snapshot: Snapshot) -> None:
        """Go back to a snapshot, and to its time on a virtual clock. Faults and partitions end."""
        if not isinstance(snapshot, Snapshot):
            raise TypeError(f"restore takes a Snapshot, not {snapshot!r}. For a file, use Snapshot.load")
        self._run(lambda engine: engine.restore(snapshot))

    def explain(self) -> str:
        """What is not ready, the warnings, the failed requests and the last changes."""
        return self._call(report)

    def kubectl(self, *words: object, stdin: str = "", check: bool = True, timeout: Duration = 60) -> str:
        """Run the real kubectl, and return what it printed. With `check=False`, a failure returns its message."""
        if not (program := shutil.which("kubectl")):
            raise FileNotFoundError("kubectl is not on the PATH")
        command = [program, f"--cache-dir={self._directory / 'kubectl'}", *map(str, words)]
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            env=environment_for(self.kubeconfig, os.environ),
            timeout=seconds_of(timeout, "timeout"),
        )
        if done.returncode and check:
            raise RuntimeError(f"kubectl {' '.join(command[2:])} exited with {done.returncode}: {done.stderr.strip()}")
        self._run(Engine.catch_up)
        return done.stdout + done.stderr if done.returncode else done.stdout

    def kubeconfig_for(self, service_account: Target, *, namespace: str = "default") -> Path:
        """A kubeconfig with the rights of a ServiceAccount, and no more."""
        key = _key(service_account, namespace)
        return self._run(lambda engine: write_account(engine, key, self._directory)) / "kubeconfig"

    @contextmanager
    def in_cluster(self, service_account: Target = "default", *, namespace: str = "default") -> Iterator[None]:
        """Within the block, client libraries in this process find what they would in a pod with this account."""
        kubeconfig = self.kubeconfig_for(service_account, namespace=namespace)
        address = {"KUBERNETES_SERVICE_HOST": LOOPBACK, "KUBERNETES_SERVICE_PORT": str(self._engine.site.port)}
        with redirected(kubeconfig, kubeconfig.parent, address):
            yield

    def _match(
        self, verb: str | Sequence[str], resource: str, namespace: str, name: str, user: str, components: bool
    ) -> Match:
        if resource:
            served, below = self._find(resource, "", named=False)
            if below.name and not self._call(lambda e: e.running.plane.catalog[served.id].subresource(below.name)):
                raise LookupError(f"{served.id} has no subresource {below.name!r}. To name an object, use name=")
            resource = f"{served.id}/{below.name}".rstrip("/")
        return Match([verb] if isinstance(verb, str) else verb, resource, namespace, name, user, components)

    def _add(self, fault: Fault) -> Fault:
        self._call(lambda engine: engine.traffic.faults.append(fault))
        return fault


def _key(target: Target, namespace: str) -> Key:
    """Where the kind goes without saying, it may be left out."""
    if isinstance(target, Mapping):
        key = key_of(dict(target))
        return Key(key.namespace or namespace, key.name)
    return Key(namespace, target.rpartition("/")[2])


def _twin(method: Callable[_P, _T]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    @functools.wraps(method)
    async def awaitable(*arguments: _P.args, **options: _P.kwargs) -> _T:
        return await asyncio.to_thread(method, *arguments, **options)

    return awaitable


class _Twins:
    """While one of these waits, the caller's loop goes on, and so does an operator or webhook that runs on it."""

    def __init__(self, cluster: Cluster) -> None:
        self.apply = _twin(cluster.apply)
        self.get = _twin(cluster.get)
        self.list = _twin(cluster.list)
        self.patch = _twin(cluster.patch)
        self.delete = _twin(cluster.delete)
        self.logs = _twin(cluster.logs)
        self.settle = _twin(cluster.settle)
        self.wait = _twin(cluster.wait)
        self.advance = _twin(cluster.advance)
        self.script = _twin(cluster.script)
        self.finish = _twin(cluster.finish)
        self.cpus = _twin(cluster.cpus)
        self.add_node = _twin(cluster.add_node)
        self.partition = _twin(cluster.partition)
        self.heal = _twin(cluster.heal)
        self.fail_requests = _twin(cluster.fail_requests)
        self.delay_requests = _twin(cluster.delay_requests)
        self.drop_watches = _twin(cluster.drop_watches)
        self.expire_versions = _twin(cluster.expire_versions)
        self.snapshot = _twin(cluster.snapshot)
        self.restore = _twin(cluster.restore)
        self.explain = _twin(cluster.explain)
        self.kubectl = _twin(cluster.kubectl)
        self.kubeconfig_for = _twin(cluster.kubeconfig_for)
