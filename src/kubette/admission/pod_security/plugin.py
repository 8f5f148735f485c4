"""Refuses, warns of or audits the pods that fall short of their namespace's standards."""

from collections.abc import Iterator

from kubette.admission.plugin import Plugin, refusal
from kubette.admission.pod_security import baseline, restricted
from kubette.admission.pod_security.policy import PREFIX, Standard, policy_of
from kubette.admission.pod_security.subject import Subject, Violation
from kubette.api import ids
from kubette.api.objects import Key, Object, dig, labels_of, name_of
from kubette.api.status import Invalid, NotFound
from kubette.registry.resource import Write
from kubette.rules.containers import all_containers

_TEMPLATE_PATHS = {
    ids.POD_TEMPLATES: ("template",),
    ids.CRON_JOBS: ("spec", "jobTemplate", "spec", "template"),
    **dict.fromkeys(
        (ids.REPLICATION_CONTROLLERS, ids.REPLICA_SETS, ids.DEPLOYMENTS, ids.STATEFUL_SETS, ids.DAEMON_SETS, ids.JOBS),
        ("spec", "template"),
    ),
}
_MOST_PODS_CHECKED = 3000


class PodSecurity(Plugin):
    name = "PodSecurity"
    resources = (ids.PODS, ids.NAMESPACES, *_TEMPLATE_PATHS)

    async def validate(self, write: Write) -> None:
        if write.operation not in ("CREATE", "UPDATE") or write.request.subresource not in ("", "ephemeralcontainers"):
            return
        if write.resource.id == ids.NAMESPACES:
            await self._check_namespace(write)
        elif write.resource.id != ids.PODS:
            if template := dig(write.obj, *_TEMPLATE_PATHS[write.resource.id]):
                await self._check_pod(write, template)
        elif write.old is None or _images(write.obj) != _images(write.old):
            # A pod that is there already may go on as it is, even if the standards have since risen.
            await self._check_pod(write, write.obj)

    async def _check_pod(self, write: Write, pod: Object) -> None:
        request = write.request
        if (namespace := await self.stored(ids.NAMESPACES, Key("", request.namespace))) is None:
            raise NotFound.of(ids.NAMESPACES, request.namespace)
        policy = policy_of(labels_of(namespace))
        if found := _verdict(pod, policy.audit):
            request.audit_annotations[f"{PREFIX}audit-violations"] = f"would violate {found}"
        if write.resource.id == ids.PODS:
            request.audit_annotations[f"{PREFIX}enforce-policy"] = str(policy.enforce)
            if found := _verdict(pod, policy.enforce):
                raise refusal(write, f"violates {found}")
        if found := _verdict(pod, policy.warn):
            request.warnings.append(f"would violate {found}")

    async def _check_namespace(self, write: Write) -> None:
        name, new = name_of(write.obj), policy_of(labels_of(write.obj))
        old = write.old and policy_of(labels_of(write.old))
        if new.errors and not (old and old.errors == new.errors):
            raise Invalid.of("", "Namespace", name, new.errors)
        if not old or not new.enforce.strictness:
            return
        if new.enforce.minor != old.enforce.minor or new.enforce.strictness > old.enforce.strictness:
            pods = (await self.client.listing(ids.PODS, name)).documents
            if len(pods) > _MOST_PODS_CHECKED:
                write.request.warnings.append(
                    f"new PodSecurity enforce level only checked against the first {_MOST_PODS_CHECKED} "
                    f"of {len(pods)} existing pods"
                )
            checked = [pod.decode() for pod in pods[:_MOST_PODS_CHECKED]]
            write.request.warnings += _existing_violators(name, checked, new.enforce)


def violations(pod: Object, standard: Standard) -> list[Violation]:
    """`pod` may also be a template."""
    if standard.level == "privileged":
        return []
    stricter = {
        name: check
        for name, (since, check) in restricted.CHECKS.items()
        if standard.level == "restricted" and since <= standard.minor
    }
    checks = [*(check for name, check in baseline.CHECKS.items() if name not in stricter), *stricter.values()]
    subject = Subject(dig(pod, "metadata", "annotations", default={}), pod["spec"], standard.minor)
    return [(reason, details) for reason, details in (check(subject) for check in checks) if details]


def _verdict(pod: Object, standard: Standard) -> str:
    if not (found := violations(pod, standard)):
        return ""
    return f'PodSecurity "{standard}": ' + ", ".join(f"{reason} ({details})" for reason, details in found)


def _images(pod: Object) -> list[str | None]:
    return [container.get("image") for container in all_containers(pod["spec"])]


def _existing_violators(namespace: str, pods: list[Object], standard: Standard) -> Iterator[str]:
    by_reasons: dict[str, list[str]] = {}
    for pod in pods:
        if reasons := ", ".join(reason for reason, _ in violations(pod, standard)):
            by_reasons.setdefault(reasons, []).append(name_of(pod))
    if by_reasons:
        yield f'existing pods in namespace "{namespace}" violate the new PodSecurity enforce level "{standard}"'
    for reasons, (first, *others) in by_reasons.items():
        more = f" (and {len(others)} other pod{'s' * (len(others) > 1)})" if others else ""
        yield f"{first}{more}: {reasons}"
