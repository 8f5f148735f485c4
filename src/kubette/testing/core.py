"""What every method of a Cluster stands on: its options, its start and stop, and the way to its loop."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias, TypeVar

from kubette.api.objects import Key, name_of, namespace_of
from kubette.api.status import ApiError
from kubette.base.deputy import temporary_directory
from kubette.base.errors import UserError
from kubette.cluster.settings import Settings
from kubette.node.oci.support import Unavailable
from kubette.testing.engine import Engine
from kubette.testing.manifests import Manifest, read_manifest
from kubette.testing.names import Served, find_resource, resource_of
from kubette.testing.options import Duration, Node, Options, node_spec, seconds_of
from kubette.testing.scratch import scratch_data_dir
from kubette.testing.site import Site

Target: TypeAlias = str | Mapping[str, Any]
"""`kind/name`, or the object itself."""

_T = TypeVar("_T")


class Core:
    def __init__(
        self,
        *,
        nodes: int | Sequence[Node] = 1,
        runtime: Literal["simulated", "oci"] = "simulated",
        images: str | Path | Sequence[str | Path] = (),
        clock: Literal["real", "virtual"] = "real",
        start: datetime | None = None,
        base: Manifest = (),
        controllers: Sequence[str] = ("*",),
        feature_gates: Mapping[str, bool] | None = None,
        kubelet_config: str | Path | Mapping[str, Any] | None = None,
        seed: int | None = None,
        quiet: Duration = 0.05,
        short_time: Duration = 1,
    ) -> None:
        if clock not in ("real", "virtual"):
            raise ValueError(f'clock is "real" or "virtual", not {clock!r}')
        if runtime not in ("simulated", "oci"):
            raise ValueError(f'runtime is "simulated" or "oci", not {runtime!r}')
        if runtime == "oci" and clock == "virtual":
            raise ValueError('real containers run in real time: runtime="oci" cannot have clock="virtual"')
        archives = tuple(Path(each).absolute() for each in ([images] if isinstance(images, str | Path) else images))
        if archives and runtime != "oci":
            raise ValueError('images needs runtime="oci": simulated pods use no images')
        if missing := [archive for archive in archives if not archive.exists()]:
            raise ValueError(f"images takes the paths of image archives, and there is no {missing[0]}")
        if start is not None and (clock == "real" or start.tzinfo is None):
            raise ValueError('start needs clock="virtual", and a datetime with a time zone')
        if isinstance(nodes, int) and nodes < 0:
            raise ValueError(f"nodes cannot be {nodes}")
        words = controllers.split(",") if isinstance(controllers, str) else list(controllers)
        # To name only those that are off leaves the others on.
        words += ["*"] if words and all(word.startswith("-") for word in words) else []
        wanted = [Node()] * nodes if isinstance(nodes, int) else nodes
        specs = [node_spec(node, number, real=runtime == "oci") for number, node in enumerate(wanted)]
        if len({spec.name for spec in specs}) < len(specs):
            raise ValueError("two nodes cannot have one name")
        self._options = Options(
            Settings(
                nodes=len(specs),
                runtime=runtime,
                image_archives=archives,
                controllers=tuple(words),
                feature_gates=dict(feature_gates or {}),
                kubelet_config=Path(kubelet_config).absolute() if isinstance(kubelet_config, str | Path) else None,
                seed=seed,
            ),
            specs,
            clock == "virtual",
            start.timestamp() if start else None,
            read_manifest(base),
            seconds_of(quiet, "quiet"),
            seconds_of(short_time, "short_time"),
        )
        self._kubelet_fields = dict(kubelet_config) if isinstance(kubelet_config, Mapping) else None
        self._shared_site: Site | None = None
        self._live: Engine | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if self._live:
            raise RuntimeError("this cluster is running already")
        with ExitStack() as stack:
            if (site := self._shared_site) is None:
                stack.callback((site := Site()).close)
            self._directory = stack.enter_context(temporary_directory(parent=site.directory))
            options = self._options
            if self._kubelet_fields is not None:
                header = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
                path = self._directory / "kubelet_config"
                path.write_text(json.dumps(header | self._kubelet_fields, indent=1))
                options = options.with_settings(kubelet_config=path)
            if options.real:
                options = options.with_settings(data_dir=stack.enter_context(scratch_data_dir()))
            engine = Engine(site, options)
            try:
                site.run(engine.start())
            except Unavailable as error:
                raise RuntimeError(str(error)) from None
            except UserError as error:
                raise ValueError(str(error).removeprefix("--")) from None
            stack.callback(lambda: site.run(engine.stop()))
            self._live, self._stack = engine, stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._live = None
        self._stack.close()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)

    @property
    def _engine(self) -> Engine:
        if self._live is None:
            raise RuntimeError("this cluster is not running: use it inside `with Cluster() as cluster:`")
        return self._live

    def _require_simulated(self, method: str) -> None:
        if self._options.real:
            raise RuntimeError(f'{method} is for simulated nodes, and this cluster has runtime="oci"')

    def _run(self, job: Callable[[Engine], Awaitable[_T]], *, settle: bool = False) -> _T:
        """Each change settles before the test goes on, or the order of events would depend on the machine."""
        __tracebackhide__ = True
        engine = self._engine

        async def run() -> _T:
            result = await job(engine)
            if settle:
                await engine.catch_up()
            return result

        try:
            return engine.site.run(run())
        except (ApiError, TimeoutError, LookupError) as error:
            # Its message says all, and the frames in between would bury it.
            raise error.with_traceback(None) from None

    def _call(self, function: Callable[[Engine], _T], *, settle: bool = False) -> _T:
        __tracebackhide__ = True

        async def call(engine: Engine) -> _T:
            return function(engine)

        return self._run(call, settle=settle)

    def _find(self, target: Target, namespace: str, *, named: bool = True) -> tuple[Served, Key]:
        served = self._call(Engine.served)
        if not isinstance(target, str):
            obj = dict(target)
            resource = resource_of(served, obj)
            return resource, resource.key(namespace_of(obj) or namespace, name_of(obj))
        kind, _, name = target.partition("/")
        resource = find_resource(served, kind)
        if named and not name:
            raise ValueError(f"{target!r} names no object: write {resource.describe('NAME')}")
        return resource, resource.key(namespace, name)
