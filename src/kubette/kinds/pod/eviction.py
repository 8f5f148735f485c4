"""Eviction: a deletion that keeps within the pod's disruption budget."""

from dataclasses import replace

from kubette.api.conditions import condition_of, set_condition
from kubette.api.ids import POD_DISRUPTION_BUDGETS, PODS
from kubette.api.objects import Object, is_terminating, labels_of, name_of, uid_of
from kubette.api.replies import Document, Single
from kubette.api.request import Options, Request
from kubette.api.selectors import Selector
from kubette.api.status import ApiError, BadRequest, Forbidden, TooManyRequests, success
from kubette.api.timestamps import format_time
from kubette.kinds.dependencies import Dependencies
from kubette.registry.deletes import check_delete_preconditions, delete, with_delete_options
from kubette.registry.form import Form
from kubette.registry.pipeline import until_fresh
from kubette.registry.resource import Write
from kubette.rules.pods import is_finished, is_ready

EVICTION = Form("policy/v1", "Eviction", older_api_version="policy/v1beta1")

_MOST_DISRUPTED_PODS = 2000
_VIOLATES = "Cannot evict pod as it would violate the pod's disruption budget."


async def evict(dependencies: Dependencies, write: Write) -> Single:
    if write.request.name != name_of(write.obj):
        raise BadRequest("name in URL does not match name in Eviction object")
    storage, pods, deletion = dependencies.storage, dependencies.catalog[PODS], _deletion(write)

    charged = False

    async def attempt() -> Single:
        """Raises Stale if the pod changes after it was judged."""
        nonlocal charged
        current = await storage.get(pods, deletion.key)
        pod = current.decode()
        check_delete_preconditions(pods, pod, deletion.body.get("preconditions") or {})
        if not (charged or is_finished(pod) or is_terminating(pod) or pod["status"].get("phase") == "Pending"):
            charged = await _charge_budget(dependencies, write, pod, dry_run=deletion.dry_run)
        reason, why = "EvictionByEvictionAPI", "Eviction API: evicting"
        set_condition(pod["status"], "DisruptionTarget", True, write.now, reason, why, lastProbeTime=None)
        if not deletion.dry_run and pod != current.decode():
            await storage.save(pods, pod, current.revision)
        options = deletion.body | {"preconditions": {"uid": uid_of(pod)}}
        return await until_fresh(lambda: delete(storage, None, replace(deletion, body=options), pods))

    await until_fresh(attempt)
    return Single(Document.of(success(code=201)), 201)


def _deletion(write: Write) -> Request:
    options, in_query = write.obj.get("deleteOptions", {}), write.request.options.all("dryRun")
    if in_query and options.get("dryRun", in_query) != in_query:
        raise ApiError(f"Non-matching dry-run options in request and content: {in_query} and {options['dryRun']}")
    query = Options(("dryRun", value) for value in in_query)
    return with_delete_options(replace(write.request, verb="delete", subresource="", body=options, options=query))


async def _charge_budget(dependencies: Dependencies, write: Write, pod: Object, *, dry_run: bool) -> bool:
    """Says whether the eviction counted. Raises Stale if the budget changes, so no allowance is used twice."""
    budgets = [
        budget
        for budget in await dependencies.context.client.list(POD_DISRUPTION_BUDGETS, write.request.namespace)
        if Selector.of(budget["spec"].get("selector")).matches(labels_of(pod))
    ]
    if len(budgets) > 1:
        raise ApiError(
            "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."
        )
    if not budgets or (not is_ready(pod) and _spares_unready_pods(budgets[0])):
        return False
    budget = budgets[0]
    status = budget["status"]
    _check_allowance(budget)
    status["disruptionsAllowed"] -= 1
    status.setdefault("disruptedPods", {})[name_of(pod)] = format_time(write.now)
    if not status["disruptionsAllowed"]:
        generation = status.get("observedGeneration", 0)
        set_condition(status, "DisruptionAllowed", False, write.now, "InsufficientPods", observedGeneration=generation)
    if not dry_run:
        resource = dependencies.catalog[POD_DISRUPTION_BUDGETS]
        await dependencies.storage.save(resource, resource.form.normalize(budget), Document.of(budget).revision)
    return True


def _spares_unready_pods(budget: Object) -> bool:
    """Whether a pod that is not ready may go without counting against the budget."""
    status = budget["status"]
    healthy = status["currentHealthy"] >= status["desiredHealthy"] > 0
    return bool(healthy or budget["spec"].get("unhealthyPodEvictionPolicy") == "AlwaysAllow")


def _check_allowance(budget: Object) -> None:
    status, name = budget["status"], name_of(budget)
    if status.get("observedGeneration", 0) < budget["metadata"]["generation"]:
        raise _violation(f"The disruption budget {name} is still being processed by the server.", retryAfterSeconds=10)
    if len(status.get("disruptedPods", ())) > _MOST_DISRUPTED_PODS:
        why = "DisruptedPods map too big - too many evictions not confirmed by PDB controller"
        raise Forbidden.of(POD_DISRUPTION_BUDGETS, name, why)
    if status["disruptionsAllowed"] > 0:
        return
    allowed = condition_of(budget, "DisruptionAllowed") or {}
    if allowed.get("reason") == "SyncFailed":
        why = f"does not allow evicting pods currently because it failed sync: {allowed.get('message', '')}"
    elif status["currentHealthy"] <= status["desiredHealthy"]:
        why = f"needs {status['desiredHealthy']} healthy pods and has {status['currentHealthy']} currently"
    else:
        why = "does not allow evicting pods currently"
    raise _violation(f"The disruption budget {name} {why}")


def _violation(message: str, **details: int) -> TooManyRequests:
    return TooManyRequests(_VIOLATES, {"causes": [{"reason": "DisruptionBudget", "message": message}], **details})
