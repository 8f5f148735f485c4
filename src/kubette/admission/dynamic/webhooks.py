"""Calls the mutating and the validating admission webhooks."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import msgspec

from kubette.admission.configurations import Configurations
from kubette.admission.dynamic.matching import Criteria
from kubette.admission.dynamic.plugin import Compiled, DynamicPlugin
from kubette.admission.dynamic.reviews import review
from kubette.admission.dynamic.subject import Subject, target_name
from kubette.admission.plugin import SecondRound, Server
from kubette.api.fields import quote
from kubette.api.ids import MUTATING_WEBHOOK_CONFIGURATIONS, VALIDATING_WEBHOOK_CONFIGURATIONS, ResourceId
from kubette.api.objects import Object, clone, identical, name_of
from kubette.api.status import ApiError, Forbidden, InternalError
from kubette.client.webhooks import WebhookError
from kubette.control.reconciler import Context
from kubette.registry.proposal import keeps_nulls
from kubette.registry.resource import Write
from kubette.schema.decode import DecodeError
from kubette.schema.patch import json_patch

if TYPE_CHECKING:
    from kubette.cel import Program

log = logging.getLogger(__name__)

_ANNOTATION = "webhook.admission.k8s.io"
_MOST_PATCHED_BYTES = 3 * 2**20


class _Hook:
    def __init__(self, configuration: str, spec: Object) -> None:
        self.configuration, self.spec, self.name = configuration, spec, spec["name"]
        self.criteria = Criteria(spec, spec.get("rules", ()))
        self.fails_open = spec["failurePolicy"] == "Ignore"
        self.conditions = Compiled(self._compile)

    def _compile(self) -> "list[Program]":
        from kubette.admission.dynamic.evaluation import compile_conditions

        return compile_conditions(self.spec)


def _hooks_of(configuration: Object) -> list[_Hook]:
    return [_Hook(name_of(configuration), spec) for spec in configuration.get("webhooks", ())]


class _WebhookPlugin(DynamicPlugin):
    configured_by: ClassVar[ResourceId]

    def __init__(self, context: Context, server: Server) -> None:
        super().__init__(context, server)
        self._configurations = Configurations(server.storage.store, self.configured_by, _hooks_of)

    async def _hooks(self, write: Write) -> Sequence[_Hook]:
        configurations = await self._configurations.current()
        # A broken webhook must never stand in the way of its own repair.
        if not configurations or write.resource.id.group == self.configured_by.group:
            return ()
        return [hook for hooks in configurations for hook in hooks]

    async def _subject(self, hook: _Hook, write: Write) -> Subject | None:
        """What to send the hook, if it is to be called."""
        if not (resource := await self.matcher.match(hook.criteria, write)):
            return None
        subject = await Subject.of(write, resource)
        return subject if "matchConditions" not in hook.spec or await self._meets_conditions(hook, subject) else None

    async def _meets_conditions(self, hook: _Hook, subject: Subject) -> bool:
        conditions = await hook.conditions.get()
        from kubette.admission.dynamic.evaluation import Failed

        try:
            return await self.evaluator.run(lambda scope: scope.meets(conditions), subject)
        except Failed as failure:
            if hook.fails_open:
                return False
            raise Forbidden.of(subject.write.resource.id, target_name(subject.write), str(failure)) from None

    async def _call(self, hook: _Hook, subject: Subject, place: str, *, mutating: bool) -> list[Any]:
        try:
            return await review(self.server.webhooks, hook.spec, subject, mutating=mutating)
        except WebhookError as error:
            why = f"failed calling webhook {quote(hook.name)}: {error}"
            if not hook.fails_open:
                raise InternalError.of(why) from None
        log.info("ignored: %s", why)
        phase = "mutation" if mutating else "validating"
        subject.write.request.audit_annotations[f"failed-open.{phase}.{_ANNOTATION}/{place}"] = hook.name
        return []


class MutatingAdmissionWebhook(_WebhookPlugin):
    name = "MutatingAdmissionWebhook"
    configured_by = MUTATING_WEBHOOK_CONFIGURATIONS

    async def mutate(self, write: Write) -> SecondRound | None:
        if not (hooks := await self._hooks(write)):
            return None
        # For each hook that wants to see later changes: whether there have been any.
        outdated: dict[_Hook, bool] = {}
        if not await self._round(0, hooks, write, outdated):
            return None
        return partial(self._second_round, hooks, write, outdated, clone(write.obj))

    async def _second_round(
        self, hooks: Sequence[_Hook], write: Write, outdated: dict[_Hook, bool], left: Object
    ) -> None:
        await self._round(1, hooks, write, outdated if identical(left, write.obj) else dict.fromkeys(outdated, True))

    async def _round(self, number: int, hooks: Sequence[_Hook], write: Write, outdated: dict[_Hook, bool]) -> bool:
        """Says whether any hook changed the object."""
        any_changed = False
        async with self.in_time():
            for index, hook in enumerate(hooks):
                if (number and not outdated.get(hook)) or not (subject := await self._subject(hook, write)):
                    continue
                if await self._invoke(hook, subject, f"round_{number}_index_{index}"):
                    any_changed = True
                    outdated.update(dict.fromkeys(outdated, True))
                if hook.spec["reinvocationPolicy"] == "IfNeeded":
                    outdated[hook] = False
        return any_changed

    async def _invoke(self, hook: _Hook, subject: Subject, place: str) -> bool:
        changed = False
        try:
            if operations := await self._call(hook, subject, place, mutating=True):
                patched = _patched(hook, subject, operations)
                if changed := not identical(patched, _decoded(subject, subject.obj)):
                    await subject.replace_object(patched)
            return changed
        finally:
            note = {"configuration": hook.configuration, "webhook": hook.name, "mutated": changed}
            subject.write.request.audit_annotations[f"mutation.{_ANNOTATION}/{place}"] = quote(note)


def _patched(hook: _Hook, subject: Subject, operations: list[Any]) -> Object:
    culprit = f"admission webhook {quote(hook.name)}"
    if subject.obj is None:
        raise InternalError.of(f"{culprit} attempted to modify the object, which is not supported for this operation")
    try:
        patched = json_patch(subject.obj, operations)
        if len(msgspec.json.encode(patched)) > _MOST_PATCHED_BYTES:
            raise DecodeError(f"the object would be larger than {_MOST_PATCHED_BYTES} bytes")
        return _decoded(subject, patched)
    except (ApiError, DecodeError, RecursionError) as error:
        raise InternalError.of(f"{culprit} returned a patch that cannot be applied: {error}") from None


def _decoded(subject: Subject, value: object) -> Object:
    if not isinstance(value, dict):
        raise DecodeError("the result is not an object")
    if subject.write.operation == "CONNECT":
        return value
    return subject.form.normalize(value, keep_nulls=keeps_nulls(subject.write.request, subject.form))


class ValidatingAdmissionWebhook(_WebhookPlugin):
    name = "ValidatingAdmissionWebhook"
    configured_by = VALIDATING_WEBHOOK_CONFIGURATIONS

    async def validate(self, write: Write) -> None:
        if not (hooks := await self._hooks(write)):
            return
        async with self.in_time():
            relevant = [(hook, subject) for hook in hooks if (subject := await self._subject(hook, write))]
            calls = (
                self._call(hook, subject, f"round_0_index_{index}", mutating=False)
                for index, (hook, subject) in enumerate(relevant)
            )
            outcomes = await asyncio.gather(*calls, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
