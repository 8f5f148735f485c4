"""From HTTP to `Request`."""

import asyncio
import re
from contextlib import nullcontext

from aiohttp.http import HttpProcessingError

from kubette.api.ids import ResourceId
from kubette.api.request import APPLY_PATCH, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, Options, Request
from kubette.api.selectors import parse_field_selector
from kubette.api.status import (
    BadRequest,
    MethodNotAllowed,
    NotFound,
    RequestEntityTooLarge,
    Timeout,
    UnsupportedMediaType,
)
from kubette.api.timestamps import parse_duration
from kubette.apiserver import web
from kubette.base.tasks import aside
from kubette.schema.bodies import parse_json, parse_yaml
from kubette.schema.decode import DecodeError

MOST_BODY_BYTES = 3 * 2**20
BODY_SECONDS = 60

_VERBS = {
    "GET": "get",
    "HEAD": "get",
    "OPTIONS": "get",
    "POST": "create",
    "PUT": "update",
    "PATCH": "patch",
    "DELETE": "delete",
}
_PROTOBUF = "application/vnd.kubernetes.protobuf"
_OBJECT_TYPES = ("application/json", "application/yaml", _PROTOBUF)
_PATCH_TYPES = (JSON_PATCH, MERGE_PATCH, APPLY_PATCH, STRATEGIC_PATCH)


def parse_request(http: web.BaseRequest) -> Request | None:
    """All but the body and the user. None if the path is not that of a resource."""
    sent, _, query = http.raw_path.partition("?")
    if not http.raw_path.isascii():
        raise BadRequest("the URL must be ASCII: percent-encode other characters")
    # Only a proxied path may hold an escaped slash: elsewhere it would make two readings of one URL.
    if "%" in sent and "%2f" in sent.lower().partition("/proxy/")[0]:
        raise NotFound.route()
    match http.path.strip("/").split("/"):
        case ["api", version, first, *rest]:
            group = ""
        case ["apis", group, version, first, *rest]:
            pass
        case _:
            return None
    if not (verb := _VERBS.get(http.method)) or (http.method in ("HEAD", "OPTIONS") and "proxy" not in rest):
        raise MethodNotAllowed.route()
    steps = [first, *rest]
    if first == "watch" and rest and verb == "get":
        verb, steps = "watch", rest
    namespace = ""
    if steps[0] == "namespaces" and len(steps) > 2 and steps[2] not in ("status", "finalize"):
        namespace, steps = steps[1], steps[2:]
    plural, name, *below = [*steps, ""] if len(steps) == 1 else steps
    options = Options(http.query.items() if query else ())
    request = Request(verb, ResourceId(group, version, plural), namespace, name, "".join(below[:1]), options)
    if below[1:] or (below == ["proxy"] and http.path.endswith("/")):
        # As it was sent, with its escapes and any slash at its end.
        start = http.path.strip("/").count("/") + 2 - len(below)
        request.remainder = "/" + "/".join(sent.lstrip("/").split("/")[start:])
    request.agent = http.headers.get("User-Agent", "").encode(errors="ignore").decode()
    if not name and verb in ("get", "delete"):
        request.verb = "deletecollection" if verb == "delete" else "watch" if options.flag("watch") else "list"
    if query and request.subresource != "proxy":
        _check_common_options(request)
    if request.verb in ("list", "watch"):
        _relate_name_and_selector(request)
    return request


def _check_common_options(request: Request) -> None:
    if timeout := request.options.text("timeout"):
        try:
            parse_duration(timeout)
        except ValueError as error:
            raise BadRequest(f"invalid timeout specified in the request URL - time: {error}") from None
    if request.verb == "get" and request.options.flag("export"):
        raise BadRequest("the export parameter, deprecated since v1.14, is no longer supported")


def _relate_name_and_selector(request: Request) -> None:
    """A list or watch of one name is authorized for that name, whether the path or the selector gives it."""
    selector = request.options.text("fieldSelector")
    if request.name:
        escaped = re.sub(r"([\\,=])", r"\\\1", request.name)
        request.options = Options([("fieldSelector", f"metadata.name={escaped},{selector}"), *request.options.pairs()])
    elif "metadata.name" in selector:
        try:
            request.name = parse_field_selector(selector).pinned().get("metadata.name", "")
        except ValueError as error:
            raise BadRequest(str(error)) from None


async def read_body(http: web.BaseRequest, request: Request, *, custom: bool) -> None:
    """Parse the body into the request. A `custom` resource has neither protobuf nor strategic patches."""
    body = await _read_within_limit(http)
    if not body and request.verb in ("delete", "deletecollection"):
        return
    media_type = http.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if request.verb == "patch":
        request.patch_type, supported = media_type, _PATCH_TYPES[: -1 if custom else None]
    else:
        media_type = media_type or "application/json"
        supported = _OBJECT_TYPES[: -1 if custom and request.verb in ("create", "update") else None]
    if media_type not in supported:
        raise UnsupportedMediaType(
            f"the body of the request was in an unknown format - accepted media types include: {', '.join(supported)}"
        )
    duplicates = None if request.options.text("fieldValidation") == "Ignore" else request.duplicate_fields
    request.size = len(body)
    request.body = await aside(request.is_large, _parse, body, media_type, duplicates)


def _parse(body: bytes, media_type: str, duplicates: list[str] | None) -> object:
    try:
        if media_type == _PROTOBUF:
            from kubette.schema.protobuf import parse_protobuf

            return parse_protobuf(body)
        return (parse_yaml if media_type.endswith("yaml") else parse_json)(body, duplicates)
    except DecodeError as error:
        raise BadRequest(f"the request's body cannot be read: {error}") from None


async def _read_within_limit(http: web.BaseRequest) -> bytes:
    if http.headers.get("Expect", "").lower() == "100-continue":
        await http.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        http.writer.output_size = 0
    body = bytearray()
    try:
        # Most bodies arrive with their headers, and need no timer.
        async with nullcontext() if http.content.is_eof() else asyncio.timeout(BODY_SECONDS):
            while chunk := await http.content.readany():
                body += chunk
                if len(body) > MOST_BODY_BYTES:
                    raise RequestEntityTooLarge(f"Request entity too large: limit is {MOST_BODY_BYTES}")
    except TimeoutError:
        raise Timeout(f"Timeout: the request's body did not arrive within {BODY_SECONDS} s") from None
    except (web.RequestPayloadError, HttpProcessingError) as error:
        raise BadRequest(f"the request's body cannot be read: {error}") from None
    return bytes(body)
