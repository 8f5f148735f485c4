"""The subresource pods/log."""

from collections.abc import AsyncGenerator

from kubette.api.dialer import Dialer, LogOptions
from kubette.api.fields import FieldError
from kubette.api.objects import Object, name_of
from kubette.api.replies import Stream
from kubette.api.request import Options
from kubette.api.status import BadRequest, Invalid
from kubette.api.timestamps import parse_time
from kubette.base.clock import Instant
from kubette.registry.form import Form
from kubette.registry.resource import Action, Write
from kubette.registry.storage import Storage
from kubette.rules.containers import all_containers
from kubette.rules.pods import node_name_of


def log_action(storage: Storage, dialer: Dialer) -> Action:
    async def read(write: Write) -> Stream:
        request = write.request
        options = _log_options(request.options, request.name, write.now)
        pod = (await storage.get(write.resource, request.key)).decode()
        container = chosen_container(pod, request.options.text("container"))
        if not (node := node_name_of(pod)):
            return Stream("text/plain", _nothing())
        previous = request.options.flag("previous")
        return Stream("text/plain", await dialer.node(node).logs(request.key, container, options, previous=previous))

    return Action("log", Form("v1", "Pod"), read, verbs=("get",))


def chosen_container(pod: Object, asked: str) -> str:
    spec = pod["spec"]
    if asked and all(container["name"] != asked for container in all_containers(spec)):
        raise BadRequest(f"container {asked} is not valid for pod {name_of(pod)}")
    if asked or len(spec["containers"]) == 1:
        return asked or str(spec["containers"][0]["name"])
    names = " ".join(container["name"] for container in all_containers(spec))
    raise BadRequest(f"a container name must be specified for pod {name_of(pod)}, choose one of: [{names}]")


def _log_options(options: Options, pod: str, now: Instant) -> LogOptions:
    tail, limit, seconds = map(options.number, ("tailLines", "limitBytes", "sinceSeconds"))
    try:
        since = parse_time(text) if (text := options.text("sinceTime")) else None
    except ValueError as error:
        raise BadRequest(str(error)) from None
    errors = []
    if tail is not None and tail < 0:
        errors.append(FieldError("FieldValueInvalid", "tailLines", "must be greater than or equal to 0", tail))
    if limit is not None and limit < 1:
        errors.append(FieldError("FieldValueInvalid", "limitBytes", "must be greater than 0", limit))
    if seconds is not None and since is not None:
        errors.append(
            FieldError("FieldValueForbidden", "[]", "at most one of `sinceTime` or `sinceSeconds` may be specified")
        )
    elif seconds is not None and seconds < 1:
        errors.append(FieldError("FieldValueInvalid", "sinceSeconds", "must be greater than 0", seconds))
    if errors:
        raise Invalid.of("", "PodLogOptions", pod, errors)
    since = since if seconds is None else now - seconds
    return LogOptions(options.flag("follow"), tail, since, options.flag("timestamps"), limit)


async def _nothing() -> AsyncGenerator[bytes, None]:
    yield b""
