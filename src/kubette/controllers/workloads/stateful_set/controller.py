"""The StatefulSet controller."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from kubette.api.ids import PERSISTENT_VOLUME_CLAIMS, PODS, STATEFUL_SETS
from kubette.api.objects import Key, Object, is_terminating, key_of, name_of, owners_of
from kubette.api.status import AlreadyExists, ApiError
from kubette.base.clock import Instant
from kubette.control.reconciler import Context, Reconciler
from kubette.control.triggers import Trigger, own
from kubette.controllers.workloads.ownership import Dependents
from kubette.controllers.workloads.pod_control import all_at_once, slow_start
from kubette.controllers.workloads.pod_facts import PodFacts, pod_facts, state_changed
from kubette.controllers.workloads.revisions import Revisions
from kubette.controllers.workloads.stateful_set import identity
from kubette.controllers.workloads.stateful_set.plan import Plan
from kubette.controllers.workloads.stateful_set.retention import claim_owners, goes_with_earlier_pod
from kubette.controllers.workloads.templates import version_of


class StatefulSets(Reconciler):
    name = "statefulset-controller"
    width = 32

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sets = self.informers[STATEFUL_SETS]
        self._by_claim = self._sets.index(identity.claim_stems)
        self._claims = self.informers[PERSISTENT_VOLUME_CLAIMS]
        self._claim_owners = self._claims.view(owners_of)
        self._pods = Dependents(self, STATEFUL_SETS, "StatefulSet", PODS)
        self._facts = self._pods.cache.select(pod_facts)
        self._revisions = Revisions(self, STATEFUL_SETS, "StatefulSet", "controller.kubernetes.io/hash")
        self._plans: dict[Key, Plan] = {}
        self._touched: dict[Key, set[int]] = {}
        """For each set, the ordinals whose pod or claims have changed since its plan was updated."""

    def triggers(self) -> Iterable[Trigger]:
        self._pods.cache.maintain(self._pod_changed)
        self._claims.maintain(self._claim_changed)
        return own(STATEFUL_SETS), self._revisions.trigger, self._pods.trigger(state_changed)

    def _pod_changed(self, key: Key, old: Object | None, new: Object | None) -> None:
        stem, ordinal = identity.split_ordinal(key)
        if ordinal is not None and stem in self._touched:
            self._touched[stem].add(ordinal)
            # A stranger's pod may have held a name that the set is waiting for.
            if not (old and new):
                self.queue.add(stem)

    def _claim_changed(self, key: Key, old: Object | None, new: Object | None) -> None:
        stem, ordinal = identity.split_ordinal(key)
        if ordinal is not None and not (old and new and owners_of(old) == owners_of(new)):
            for user in self._by_claim.keys(stem):
                self._touched.get(user, set()).add(ordinal)
                self.queue.add(user)

    async def reconcile(self, key: Key) -> Instant | None:
        if (stateful_set := self._sets.get(key)) is None:
            self._plans.pop(key, None)
            self._touched.pop(key, None)
            return None
        status = stateful_set["status"]
        if is_terminating(stateful_set):
            plan = await self._plan(stateful_set, status.get("updateRevision", ""))
            await self.client.update_status(STATEFUL_SETS, stateful_set, plan.status(status.get("currentRevision", "")))
            return None
        history = await self._revisions.history(stateful_set)
        latest = history[-1]
        current = next((each for each in history if name_of(each) == status.get("currentRevision")), latest)
        plan = await self._plan(stateful_set, name_of(latest))
        status, step = plan.status(name_of(current)), plan.next_step()
        try:
            await all_at_once(self._delete(stateful_set, plan.pods[ordinal]) for ordinal in step.delete)
            await slow_start(
                step.create, lambda n: self._create(stateful_set, latest if plan.gets_latest(n) else current, n)
            )
        finally:
            await self.client.update_status(STATEFUL_SETS, stateful_set, status)
        await self._revisions.prune(stateful_set, history, {status["currentRevision"], *plan.revisions_in_use()})
        return plan.next_available()

    async def _plan(self, stateful_set: Object, latest: str) -> Plan:
        """Takes in the pods that were touched since the last run: all, if the set has changed or that run failed."""
        key = key_of(stateful_set)
        plan, touched = self._plans.pop(key, None), sorted(self._touched.get(key, ()))
        self._touched[key] = set()
        if plan and (version_of(plan.stateful_set), plan.latest) != (version_of(stateful_set), latest):
            plan = None
        members = await self._members(stateful_set, touched if plan else None)
        if plan:
            plan.update(stateful_set, dict.fromkeys(touched) | members, self.clock.now())
        else:
            plan = Plan(stateful_set, members, latest, self.clock.now())
        if not is_terminating(stateful_set):
            # Before the step, so that a surplus pod owns its claims before it is deleted.
            for ordinal, pod in members.items():
                await self._maintain(stateful_set, ordinal, pod)
        self._plans[key] = plan
        return plan

    async def _members(self, stateful_set: Object, among: list[int] | None) -> dict[int, PodFacts]:
        own_key = key_of(stateful_set)

        def fits(key: Key) -> bool:
            stem, ordinal = identity.split_ordinal(key)
            return ordinal is not None and stem == own_key

        keys = None if among is None else [Key(own_key.namespace, identity.pod_name(stateful_set, n)) for n in among]
        claimed = await self._pods.claim(stateful_set, fits, keys)
        return {identity.split_ordinal(key)[1] or 0: self._facts[key] for key in claimed}

    async def _maintain(self, stateful_set: Object, ordinal: int, pod: PodFacts) -> None:
        labels = identity.identity_labels(stateful_set, ordinal)
        if pod.active and not labels.items() <= pod.labels.items():
            with self._reported(stateful_set, "update", pod.key.name):
                await self.client.patch(PODS, pod.key, {"metadata": {"uid": pod.uid, "labels": labels}})
        needs_claims = pod.active and pod.phase == "Pending" and ordinal in identity.wanted_ordinals(stateful_set)
        await self._keep_claims(stateful_set, ordinal, pod.uid, create=needs_claims)

    async def _keep_claims(self, stateful_set: Object, ordinal: int, pod_uid: str, *, create: bool) -> None:
        for template in identity.claim_templates(stateful_set):
            key = identity.claim_key(stateful_set, template, ordinal)
            owners = self._claim_owners.get(key)
            wanted = claim_owners(stateful_set, ordinal, pod_uid, owners or [])
            if owners is None and create:
                claim = identity.new_claim(stateful_set, template, ordinal)
                claim["metadata"]["ownerReferences"] = wanted
                pod = identity.pod_name(stateful_set, ordinal)
                with suppress(AlreadyExists), self._reported(stateful_set, "create", pod, key.name):
                    await self.client.create(PERSISTENT_VOLUME_CLAIMS, claim)
            elif owners is not None and wanted != owners:
                claim = self._claims[key]
                meta = claim["metadata"] | {"ownerReferences": wanted}
                await self.client.update(PERSISTENT_VOLUME_CLAIMS, claim | {"metadata": meta})

    async def _create(self, stateful_set: Object, revision: Object, ordinal: int) -> None:
        for template in identity.claim_templates(stateful_set):
            claim = self._claims.get(identity.claim_key(stateful_set, template, ordinal))
            if claim and (is_terminating(claim) or goes_with_earlier_pod(stateful_set, ordinal, owners_of(claim))):
                return
        await self._keep_claims(stateful_set, ordinal, "", create=True)
        pod = identity.new_pod(stateful_set, revision, ordinal)
        with self._reported(stateful_set, "create", name_of(pod)):
            await self.client.create(PODS, pod)

    async def _delete(self, stateful_set: Object, pod: PodFacts) -> None:
        if pod.finished:
            record = self.events.warning if pod.phase == "Failed" else self.events.normal
            reason = "RecreatingFailedPod" if pod.phase == "Failed" else "RecreatingTerminatedPod"
            record(stateful_set, reason, f"StatefulSet {key_of(stateful_set)} is recreating Pod {pod.key.name}")
        with self._reported(stateful_set, "delete", pod.key.name):
            await self.client.delete(PODS, pod.key, uid=pod.uid)

    @contextmanager
    def _reported(self, stateful_set: Object, verb: str, pod: str, claim: str = "") -> Iterator[None]:
        subject = f"Claim {claim} Pod {pod}" if claim else f"Pod {pod}"
        deed = f"{verb} {subject} in StatefulSet {name_of(stateful_set)}"
        try:
            yield
        except AlreadyExists:
            raise
        except ApiError as error:
            self.events.warning(stateful_set, f"Failed{verb.title()}", f"{deed} failed error: {error}")
            raise
        self.events.normal(stateful_set, f"Successful{verb.title()}", f"{deed} {'success' if claim else 'successful'}")
