"""Turns flags into Settings, and refuses those that do not go together."""

import argparse
import sys
from typing import Any

from kubette.base.errors import UserError
from kubette.cluster.data_dir import DataDir
from kubette.cluster.settings import Settings
from kubette.node.cri import USUAL_ENDPOINT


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
    """Arguments for Settings that both `up` and `join` give."""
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
        "hosts_dir": options.hosts_dir,
        "image_credential_provider_config": options.image_credential_provider_config,
        "image_credential_provider_bin_dir": options.image_credential_provider_bin_dir,
        "kubelet_config": options.kubelet_config,
        "kubelet_port": options.kubelet_port,
        "overlay_port": options.overlay_port,
        "publish_address": options.publish_address,
        "conceal_metadata": tuple(options.conceal_metadata),
    }


def store_settings(options: argparse.Namespace) -> dict[str, Any]:
    """Arguments for Settings that both `up` and `snapshot` give."""
    names = ("etcd_prefix", "etcd_ca", "etcd_cert", "etcd_key", "secret_file")
    given = {name: value for name in names if (value := getattr(options, name))}
    if not options.store and (stray := [name for name in given if name.startswith("etcd")]):
        raise UserError(f"--{stray[0].replace('_', '-')} needs --store etcd://HOST:PORT")
    return {"etcd": options.store, **given}


def server_settings(options: argparse.Namespace) -> Settings:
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
    return settings
