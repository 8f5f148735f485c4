"""Health checks and the version."""

import platform
import sys

from aiohttp import web

from kubette import __version__
from kubette.api.versions import KUBERNETES_VERSION
from kubette.apiserver.routes import Routes, json_response


def add_health(routes: Routes) -> None:
    async def healthy(_: web.BaseRequest) -> web.Response:
        return web.Response(text="ok")

    async def version(_: web.BaseRequest) -> web.Response:
        major, minor, _patch = KUBERNETES_VERSION.split(".")
        return json_response(
            {
                "major": major,
                "minor": minor,
                "gitVersion": f"v{KUBERNETES_VERSION}+kubette.{__version__}",
                "gitCommit": "",
                "gitTreeState": "",
                "buildDate": "",
                "goVersion": "",
                "compiler": platform.python_implementation(),
                "platform": f"{sys.platform}/{platform.machine()}",
            }
        )

    for path in ("/healthz", "/livez", "/readyz"):
        routes.add(path, healthy)
    routes.add("/version", version)
