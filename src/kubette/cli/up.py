"""`kubette up`."""

import argparse
import asyncio
import gc
import importlib
import os
import shlex
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from kubette.base.clock import RealClock
from kubette.base.errors import UserError
from kubette.base.tasks import new_loop
from kubette.cli.detach import launch_detached, leave_launcher
from kubette.cli.stopping import on_stop_request
from kubette.cli.stores import store_settings
from kubette.cluster.data_dir import DataDir
from kubette.cluster.settings import Settings
from kubette.node.cri import USUAL_ENDPOINT
from kubette.node.images.access import RegistryOptions


def _check_cri_flags(options: argparse.Namespace) -> None:
    if options.runtime != "cri":
        if options.cri_endpoint or options.cri_services:
            raise UserError("--cri-endpoint and --cri-services need --runtime cri")
        return
    if not options.cri_endpoint:
        raise UserError(f"--runtime cri needs --cri-endpoint, such as {USUAL_ENDPOINT}")
    refusals = {
        "--image-archive: load it with `ctr --namespace k8s.io images import FILE`": options.image_archive,
        "--hosts-dir: name it as the registry's config_path in containerd's configuration": options.hosts_dir,
        "--conceal-metadata: it would hide the service from the whole machine": options.conceal_metadata,
        "--cri-services on Windows: it needs nftables": options.cri_services and sys.platform == "win32",
        "more than one node: add others with `kubette join`": getattr(options, "nodes", 1) > 1,
    }
    if refusal := next(filter(refusals.get, refusals), None):
        raise UserError(f"--runtime cri cannot have {refusal}")


def node_settings(options: argparse.Namespace) -> dict[str, Any]:
    """Those that `kubette join` has too."""
    _check_cri_flags(options)
    machines = dict(options.simulated_machine)
    if len(machines) < len(options.simulated_machine):
        raise UserError("--simulated-machine describes a node twice. Put all of its settings in one, with commas")
    if machines and options.runtime not in ("auto", "simulated"):
        raise UserError("--simulated-machine needs --runtime simulated: a real node is this machine")
    return {
        "runtime": "simulated" if machines else options.runtime,
        "simulated_machines": machines,
        "cri_endpoint": options.cri_endpoint,
        "cri_services": options.cri_services,
        "image_archives": tuple(options.image_archive),
        "cdi_spec_dirs": tuple(options.cdi_spec_dir) or Settings.cdi_spec_dirs,
        "registries": RegistryOptions.of(options),
        "kubelet_config": options.kubelet_config,
        "kubelet_port": options.kubelet_port,
        "overlay_port": options.overlay_port,
        "publish_address": options.publish_address,
        "conceal_metadata": tuple(options.conceal_metadata),
    }


def up(options: argparse.Namespace) -> None:
    data_dir = DataDir(options.data_dir)
    settings = Settings(
        data_dir=data_dir.path,
        kubeconfig=options.kubeconfig or data_dir.kubeconfig,
        audit_log=options.audit_log,
        port=options.port,
        bind=options.bind,
        advertise_address=options.advertise_address or "",
        tls_sans=tuple(options.tls_san),
        nodes=options.nodes,
        api_only=options.api_only,
        feature_gates=dict(options.feature_gates),
        emulated_version=options.emulated_version,
        controllers=options.controllers,
        enable_admission_plugins=tuple(options.enable_admission_plugins),
        disable_admission_plugins=tuple(options.disable_admission_plugins),
        scheduler_config=options.scheduler_config,
        service_cidrs=options.service_cidr,
        pod_cidrs=options.pod_cidr,
        **node_settings(options),
        **store_settings(options),
    )
    for services in settings.service_cidrs:
        for pods in settings.pod_cidrs:
            if services.overlaps(pods):
                raise UserError(f"--service-cidr {services} overlaps --pod-cidr {pods}: choose separate ranges")
    if data_dir.identity.exists():
        raise UserError(f"{data_dir.path} belongs to a joined node. Run `kubette join`, or choose another --data-dir")
    if options.detach and not options.detached:
        launch_detached([*options.words, "--detached"])
        return

    def announce(url: str) -> None:
        stop = f"kubette down --data-dir {shlex.quote(str(data_dir.path))}" if options.detached else "Ctrl-C"
        print(f"kubette is ready at {url}. To use it:\n")
        print(f"    export KUBECONFIG={shlex.quote(str(settings.kubeconfig))}\n    kubectl get namespaces\n")
        print(f"To stop it: {stop}", flush=True)
        if options.detached:
            leave_launcher(data_dir.log)

    @asynccontextmanager
    async def running() -> AsyncIterator[None]:
        from kubette.cluster.running import running_cluster

        async with running_cluster(settings, RealClock()) as cluster:
            announce(cluster.url)
            yield

    serve_until_stopped(running)


def serve_until_stopped(running: Callable[[], AbstractAsyncContextManager[None]]) -> None:
    with asyncio.Runner(loop_factory=new_loop) as runner:
        try:
            runner.run(_serve(running))
        except asyncio.CancelledError:
            print("kubette was stopped before it was ready")


def _import_aiohttp_quickly() -> None:
    """On import it reads the system's CAs twice, a sixth of start-up, for contexts that kubette never uses."""
    chosen, os.environ["SSL_CERT_FILE"] = os.environ.get("SSL_CERT_FILE"), os.devnull
    importlib.import_module("aiohttp")
    del os.environ["SSL_CERT_FILE"]
    os.environ.update({"SSL_CERT_FILE": chosen} if chosen else {})


async def _serve(running: Callable[[], AbstractAsyncContextManager[None]]) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    starting = asyncio.current_task()

    def stop() -> None:
        if starting and not stopping.is_set():
            starting.cancel()
        stopping.set()

    on_stop_request(lambda: None if loop.is_closed() else loop.call_soon_threadsafe(stop))
    # Start-up makes only objects that stay, so collecting garbage among them, now or later, is wasted time.
    gc.disable()
    _import_aiohttp_quickly()
    async with running():
        starting = None
        gc.freeze()
        # Decoded objects come by the thousand and hold no cycles. Searching them often costs much, for nothing.
        gc.set_threshold(20_000)
        gc.enable()
        await stopping.wait()
