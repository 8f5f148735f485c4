"""Health checks, metrics and the version."""

import asyncio
import sys
from collections.abc import Callable, Mapping

from kubette import __version__
from kubette.api.status import NotFound
from kubette.api.versions import KUBERNETES_VERSION
from kubette.apiserver import web
from kubette.apiserver.routes import Routes, json_response
from kubette.base.metrics import Metrics

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def add_health(routes: Routes, checks: Mapping[str, Callable[[], str]]) -> None:
    """Each check says what is wrong, if anything is. Only readiness depends on them: a restart would mend nothing."""

    async def page(http: web.BaseRequest) -> web.Response:
        endpoint, _, only = http.path.strip("/").partition("/")
        known: dict[str, Callable[[], str]] = {"ping": str, **(checks if endpoint != "livez" else {})}
        if only and only not in known:
            raise NotFound.route()
        names = [only] if only else [name for name in known if name not in http.query.getall("exclude", ())]
        failed = [name for name in names if known[name]()]
        if not failed and "verbose" not in http.query:
            return web.Response(text="ok")
        lines = [f"[-]{name} failed: reason withheld" if name in failed else f"[+]{name} ok" for name in names]
        lines.append(f"{endpoint} check {'failed' if failed else 'passed'}\n")
        return web.Response(text="\n".join(lines), status=500 if failed else 200)

    for path in ("/healthz", "/livez", "/readyz"):
        routes.add(path, page)
        routes.add_below(path, page)


def add_version(routes: Routes, emulated_version: str) -> None:
    async def page(_: web.BaseRequest) -> web.Response:
        import platform

        major, minor, _patch = KUBERNETES_VERSION.split(".")
        emulated_minor, machine = emulated_version.partition(".")[2], platform.machine().lower()
        return json_response(
            {
                "major": major,
                "minor": minor,
                "emulationMajor": major,
                "emulationMinor": emulated_minor,
                "minCompatibilityMajor": major,
                "minCompatibilityMinor": str(int(emulated_minor) - 1),
                "gitVersion": f"v{KUBERNETES_VERSION}+kubette.{__version__}",
                # Some clients insist on these fields, which mean nothing here.
                **dict.fromkeys(("gitCommit", "gitTreeState", "buildDate", "goVersion"), ""),
                "compiler": platform.python_implementation(),
                "platform": f"{sys.platform}/{_ARCHITECTURES.get(machine, machine)}",
            }
        )

    routes.add("/version", page)


def _as_text(metrics: Metrics) -> bytes:
    from prometheus_client import PROCESS_COLLECTOR, generate_latest

    return generate_latest(metrics) + generate_latest(PROCESS_COLLECTOR)


def add_metrics(routes: Routes, metrics: Metrics) -> None:
    async def page(_: web.BaseRequest) -> web.Response:
        body = await asyncio.to_thread(_as_text, metrics.copy())
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    routes.add("/metrics", page)
