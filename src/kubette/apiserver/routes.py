"""Paths that are not resources: discovery, OpenAPI, health and the like."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

import msgspec

from kubette.apiserver import web

Page: TypeAlias = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Routes:
    def __init__(self) -> None:
        self._exact: dict[str, Page] = {}
        self._below: dict[str, Page] = {}

    def add(self, path: str, page: Page) -> None:
        self._exact[path] = page

    def add_below(self, prefix: str, page: Page) -> None:
        """Serve every path that has `prefix` as its leading steps."""
        self._below[f"{prefix}/"] = page

    def find(self, path: str) -> Page | None:
        below = (page for prefix, page in self._below.items() if path.startswith(prefix))
        return self._exact.get(path.rstrip("/") or "/") or next(below, None)

    def paths(self) -> list[str]:
        return sorted(self._exact)


def json_response(document: object, code: int = 200, content_type: str = "application/json") -> web.Response:
    return web.Response(body=msgspec.json.encode(document) + b"\n", status=code, headers={"Content-Type": content_type})
