"""The settings that are the whole cluster's, which a joined node learns from a server at each start."""

from dataclasses import replace
from ipaddress import ip_network

import msgspec

from kubette.apiserver import web
from kubette.apiserver.routes import Routes, json_response
from kubette.base.errors import UserError
from kubette.cluster.settings import Settings
from kubette.rules.machines import SETTINGS_PATH


def add_shared_settings(routes: Routes, settings: Settings) -> None:
    async def page(_: web.BaseRequest) -> web.Response:
        return json_response(
            {
                "serviceRanges": [str(cidr) for cidr in settings.service_cidrs],
                "podRanges": [str(cidr) for cidr in settings.pod_cidrs],
                "featureGates": dict(settings.feature_gates),
                "emulatedVersion": settings.emulated_version,
            }
        )

    routes.add(SETTINGS_PATH, page)


def with_shared(settings: Settings, page: bytes) -> Settings:
    try:
        shared = msgspec.json.decode(page)
        return replace(
            settings,
            service_cidrs=tuple(map(ip_network, shared["serviceRanges"])),
            pod_cidrs=tuple(map(ip_network, shared["podRanges"])),
            feature_gates=shared["featureGates"],
            emulated_version=shared["emulatedVersion"],
        )
    except (msgspec.DecodeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"cannot read the cluster's settings: {error!r}. Upgrade kubette on this machine") from None
