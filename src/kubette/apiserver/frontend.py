"""Takes one HTTP request from its caller's identity to its response."""

import asyncio
import logging
from collections.abc import Awaitable

from kubette.api.replies import Handler, Listing, Reply, Single
from kubette.api.request import Request
from kubette.api.status import ApiError, BadRequest, InternalError, MethodNotAllowed, NotFound
from kubette.apiserver import web
from kubette.apiserver.auditing import Trail
from kubette.apiserver.extensions import Extensions
from kubette.apiserver.fairness.gate import Gate
from kubette.apiserver.forwarding import forward
from kubette.apiserver.negotiation import negotiate
from kubette.apiserver.requests import parse_request, read_body
from kubette.apiserver.responses import add_warnings, error_response, respond
from kubette.apiserver.routes import Routes
from kubette.apiserver.views import View
from kubette.apiserver.watching import Courier, send_watch
from kubette.auth.audit import AuditLog
from kubette.auth.authentication import Authenticator
from kubette.auth.authorization import Authorizer
from kubette.auth.impersonation import impersonate
from kubette.base.clock import Clock
from kubette.registry.catalog import Catalog
from kubette.registry.resource import Action, connects
from kubette.registry.watcher import Watcher
from kubette.rules.access import Access

log = logging.getLogger(__name__)


async def _to_its_end(write: Awaitable[Reply]) -> Reply:
    async def outcome() -> Reply | Exception:
        # Since Python 3.14 a shield logs what is raised when nobody waits for it any more.
        try:
            return await write
        except Exception as error:
            return error

    if isinstance(reply := await asyncio.shield(outcome()), Exception):
        raise reply
    return reply


class Frontend:
    def __init__(
        self,
        pipeline: Handler,
        catalog: Catalog,
        routes: Routes,
        extensions: Extensions,
        authenticator: Authenticator,
        authorizer: Authorizer,
        clock: Clock,
        audit: AuditLog | None,
        gate: Gate,
    ) -> None:
        self._audit, self._extensions, self._gate = audit, extensions, gate
        self._pipeline, self._catalog, self._routes = pipeline, catalog, routes
        self._authenticator, self._authorizer, self._clock = authenticator, authorizer, clock
        self._courier = Courier()

    async def __call__(self, http: web.BaseRequest) -> web.StreamResponse:
        request, response, failure, ticket = None, None, None, None
        trail = Trail(self._audit, http) if self._audit else None
        try:
            caller = await self._authenticator.authenticate(http.get_extra_info("ssl_object"), http.headers)
            if trail:
                trail.entry.caller = caller
            user = await impersonate(caller, http.headers, self._authorizer)
            if request := parse_request(http):
                request.user = user
            access = Access.of(request) if request else Access(user, http.method.lower(), path=http.path)
            if trail:
                await trail.asked(request, access, self._authorizer)
            if ticket := self._gate.ticket(access):
                await ticket.enter()
            response = await (self._resource(http, request, trail) if request else self._page(http, access))
        except ApiError as error:
            response = error_response(failure := error)
        except Exception as error:
            log.exception("%s %s failed", http.method, http.path)
            response = error_response(failure := InternalError.of(repr(error)))
        finally:
            if ticket:
                ticket.leave_once_sent()
            if trail:
                trail.ended(response, failure)
        if ticket and not response.prepared:
            response.headers.update(ticket.headers)
        if request and request.warnings and not response.prepared:
            add_warnings(response, request.warnings)
        return response

    async def _page(self, http: web.BaseRequest, access: Access) -> web.StreamResponse:
        await self._authorizer.require_access(access)
        steps = http.path.strip("/").split("/")
        if len(steps) == 3 and steps[0] == "apis" and (extension := self._extensions.serving(*steps[1:])):
            return await forward(http, extension.forward(extension.path, access.user))
        if not (page := self._routes.find(http.path)):
            raise NotFound.route()
        if http.method not in ("GET", "HEAD"):
            raise MethodNotAllowed.route()
        return await page(http)

    async def _resource(self, http: web.BaseRequest, request: Request, trail: Trail | None) -> web.StreamResponse:
        # The pipeline asks again. Asking first keeps a refused caller's body unread, and what exists unknown to them.
        await self._authorizer.require(request)
        if extension := self._extensions.serving(*request.resource[:2]):
            if {".", "..", ""} & set(http.path.strip("/").split("/")):
                raise BadRequest("the path has a step that could mean another path than the one that was authorized")
            return await forward(http, extension.forward(http.raw_path.partition("?")[0], request.user))
        resource = self._catalog[request.resource]
        connecting = connects(subresource := resource.subresource(request.subresource))
        # The answer to a review or another action has no table.
        tables = not (isinstance(subresource, Action) and request.verb == "create")
        wanted = negotiate("" if connecting else http.headers.get("Accept", ""), request.verb, tables)
        view = View(wanted, request, resource, self._clock)
        if connecting or request.verb in ("get", "list", "watch"):
            reply = await self._pipeline(request)
        else:
            await read_body(http, request, custom=resource.custom_schema is not None)
            # A write runs to its end even if the client leaves, so that nothing stays half allocated.
            reply = await _to_its_end(self._pipeline(request))
        if trail and not isinstance(reply, Single | Listing):
            trail.streaming()
        if isinstance(reply, Watcher):
            return await send_watch(http, request, reply, view, self._courier)
        return await respond(http, reply, view)
