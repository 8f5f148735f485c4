"""What is verified before the cluster hears of a node, so that a machine that cannot be one leaves no trace."""

from collections.abc import Mapping

from kubette.api.names import dns_subdomain, label_value, qualified_name
from kubette.base.errors import UserError
from kubette.cluster.data_dir import DataDir
from kubette.cluster.settings import Settings
from kubette.node.kubelet_config import read_kubelet_config
from kubette.node.oci.support import why_unavailable
from kubette.rules.machines import LONGEST_NAME
from kubette.rules.node_labels import is_reserved


def check_node(name: str, labels: Mapping[str, str]) -> None:
    if len(name) > LONGEST_NAME or dns_subdomain(name):
        raise UserError(f"{name!r} is not a DNS name of at most {LONGEST_NAME} characters. Choose another --name")
    for key, value in labels.items():
        if problems := qualified_name(key) or label_value(value):
            raise UserError(f"{key}={value} is not a label: {problems[0]}")
        if is_reserved(key):
            raise UserError(f"a node may not give itself the label {key}. Set it later, with `kubectl label node`")


async def check_system(settings: Settings, data_dir: DataDir) -> None:
    read_kubelet_config(settings.kubelet_config)
    for archive in settings.image_archives:
        archive.open("rb").close()
    if settings.runtime == "cri":
        from kubette.cluster.cri_node import check_runtime

        await check_runtime(settings.cri_endpoint)
    if settings.runtime == "oci" and (reason := why_unavailable(data_dir.path) or await _why_no_overlay()):
        raise UserError(f"this machine cannot run a real node: {reason}. See `kubette doctor`")


async def _why_no_overlay() -> str:
    from kubette.network.overlay import why_no_overlay

    return await why_no_overlay()
