"""The rules of `spec.conversion`."""

from kubette.api.checks import one_of, required
from kubette.api.conditions import is_true
from kubette.api.fields import Field
from kubette.api.objects import Object, dig
from kubette.client.webhooks import WebhookError, trusting
from kubette.kinds.shared.webhook_client import client_config, review_versions


def has_unreadable_ca_bundle(definition: Object) -> bool:
    if bundle := dig(definition, "spec", "conversion", "webhook", "clientConfig", "caBundle"):
        try:
            trusting(bundle)
        except WebhookError:
            return True
    return False


def check_conversion(definition: Field) -> None:
    conversion = definition["spec"]["conversion"]
    strategy, webhook = conversion["strategy"], conversion["webhook"]
    # Upstream reports these under the paths of its internal type.
    config = conversion["webhookClientConfig"].holding(webhook["clientConfig"].value)
    versions = conversion["conversionReviewVersions"].holding(webhook["conversionReviewVersions"].value)
    required(one_of("None", "Webhook"))(strategy)
    if strategy.value != "None" and definition["spec"]["preserveUnknownFields"]:
        strategy.invalid("must be None if spec.preserveUnknownFields is true")
    if strategy.value != "Webhook":
        for field in (config, versions):
            if field.is_set:
                field.forbidden("should not be set when strategy is not set to Webhook")
        return
    required(client_config, detail="required when strategy is set to Webhook")(config)
    required(review_versions)(versions)
    # A placeholder may wait for its certificate, but may not take the place of one that is in use.
    in_use = definition.old and is_true(definition.old, "Established") and not has_unreadable_ca_bundle(definition.old)
    if in_use and has_unreadable_ca_bundle(definition.value):
        config["caBundle"].invalid("unable to load root certificates: unable to parse bytes as PEM block")
