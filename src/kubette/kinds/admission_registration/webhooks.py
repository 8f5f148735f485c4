"""MutatingWebhookConfiguration and ValidatingWebhookConfiguration."""

from collections.abc import Callable

from kubette.api.checks import always, each, fields, must, one_of, required, unique
from kubette.api.fields import Field
from kubette.api.ids import MUTATING_WEBHOOK_CONFIGURATIONS, VALIDATING_WEBHOOK_CONFIGURATIONS, ResourceId
from kubette.api.names import dns_subdomain
from kubette.api.objects import Object
from kubette.kinds.admission_registration.expressions import in_thread, match_conditions
from kubette.kinds.admission_registration.matching import (
    default_matching,
    failure_policy,
    rule_with_operations,
    selection,
)
from kubette.kinds.shared.webhook_client import REVIEW_VERSIONS, client_config, default_client_config, review_versions
from kubette.registry.columns import AGE, NAME, column
from kubette.registry.resource import Resource, Strategy


def _default(configuration: Object) -> None:
    for hook in configuration.get("webhooks", ()):
        default_matching(hook, "rules")
        default_client_config(hook.get("clientConfig"))
        hook.setdefault("failurePolicy", "Fail")
        hook.setdefault("timeoutSeconds", 10)


def _default_mutating(configuration: Object) -> None:
    _default(configuration)
    for hook in configuration.get("webhooks", ()):
        hook.setdefault("reinvocationPolicy", "Never")


def _fully_qualified(name: Field) -> None:
    if problems := dns_subdomain(name.value):
        name.invalid(",".join(problems))
    elif name.value.count(".") < 2:
        name.invalid("should be a domain with at least three segments separated by dots")


def _side_effects(effects: Field) -> None:
    if effects.is_set:
        one_of("None", "NoneOnDryRun")(effects)
    else:
        effects.missing("must specify one of None, NoneOnDryRun")


_WEBHOOK = fields(
    selection,
    name=required(_fully_qualified),
    rules=each(rule_with_operations),
    failurePolicy=failure_policy,
    sideEffects=always(_side_effects),
    timeoutSeconds=must(lambda seconds: 1 <= seconds <= 30, "the timeout value must be between 1 and 30 seconds"),
    reinvocationPolicy=one_of("IfNeeded", "Never"),
    clientConfig=always(client_config),
    matchConditions=match_conditions,
    admissionReviewVersions=required(review_versions, detail=f"must specify one of {', '.join(REVIEW_VERSIONS)}"),
)


def _resource(identifier: ResourceId, kind: str, default: Callable[[Object], None]) -> Resource:
    strategy = Strategy(
        default=default,
        generation=lambda configuration: configuration.get("webhooks"),
        examine=in_thread(fields(webhooks=(each(_WEBHOOK), unique("name")))),
        any_finalizer=True,
        unconditional_update=False,
    )
    count = column("Webhooks", lambda configuration: len(configuration.get("webhooks", ())), "integer")
    return Resource(
        identifier, kind, strategy, namespaced=False, categories=("api-extensions",), columns=(NAME, count, AGE)
    )


MUTATING = _resource(MUTATING_WEBHOOK_CONFIGURATIONS, "MutatingWebhookConfiguration", _default_mutating)
VALIDATING = _resource(VALIDATING_WEBHOOK_CONFIGURATIONS, "ValidatingWebhookConfiguration", _default)
