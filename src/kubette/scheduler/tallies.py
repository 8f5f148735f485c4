"""Where the pods of a set are, and where those are that have a term. No question here looks at all pods or terms."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Generic, TypeAlias, TypeVar

from kubette.api.objects import Key
from kubette.base.recent import Recent
from kubette.scheduler.nodes import NodeInfo, count
from kubette.scheduler.pods import PodInfo, PodSet, Term
from kubette.scheduler.topology import Tally

_T = TypeVar("_T", bound=Hashable)
_Mark: TypeAlias = tuple[str, ...]
"""What pods are looked up by: a label with its value, a namespace, or nothing, which all have."""

_MOST_SETS = 512


class _Cohort:
    """The placed pods that no set can tell apart."""

    __slots__ = ("by_node", "labels", "namespace", "terminating")

    def __init__(self, pod: PodInfo) -> None:
        self.namespace, self.labels, self.terminating = pod.namespace, pod.labels, pod.terminating
        self.by_node: dict[NodeInfo, int] = {}


def _marks(pod: PodInfo | _Cohort) -> list[_Mark]:
    return [(), (pod.namespace,), *pod.labels.items()]


class _Index(Generic[_T]):
    def __init__(self) -> None:
        self._items: dict[_Mark, dict[_T, None]] = {}

    def add(self, item: _T, marks: Iterable[_Mark]) -> None:
        for mark in marks:
            self._items.setdefault(mark, {})[item] = None

    def remove(self, item: _T, marks: Iterable[_Mark]) -> None:
        for mark in marks:
            del self._items[mark][item]
            if not self._items[mark]:
                del self._items[mark]

    def find(self, marks: Iterable[_Mark]) -> list[_T]:
        return [item for mark in marks for item in self._items.get(mark, ())]

    def rarest(self, pods: PodSet) -> Sequence[_Mark]:
        """Marks of which each pod of the set has just one, and under which there is least here."""
        choices: list[Sequence[_Mark]] = [
            [(rule.key, value) for value in dict.fromkeys(rule.values)]
            for rule in pods.selector.requirements
            if rule.operator == "In"
        ]
        choices.append([(name,) for name in pods.namespaces] if pods.namespace_selector is None else [()])
        return min(choices, key=lambda marks: sum(len(self._items.get(mark, ())) for mark in marks))


class Tallies:
    def __init__(self, namespace_labels: Mapping[Key, Mapping[str, str]]) -> None:
        self._namespace_labels = namespace_labels
        self._cohorts: dict[Hashable, _Cohort] = {}
        self._cohort_index: _Index[_Cohort] = _Index()
        self._sets: Recent[PodSet, tuple[Tally, Sequence[_Mark]]] = Recent(_MOST_SETS)
        self._set_index: _Index[tuple[PodSet, Tally]] = _Index()
        self._terms: dict[Term, tuple[Tally, Sequence[_Mark]]] = {}
        self._term_index: _Index[tuple[Term, Tally]] = _Index()

    def includes(self, pods: PodSet, pod: PodInfo | _Cohort) -> bool:
        namespace, by_label = pod.namespace, pods.namespace_selector
        in_scope = namespace in pods.namespaces or (
            by_label is not None and by_label.matches(self._namespace_labels.get(Key("", namespace), {}))
        )
        if not in_scope or (pod.terminating and not pods.with_terminating) or not pods.selector.matches(pod.labels):
            return False
        return not pods.within or all(self.includes(other, pod) for other in pods.within)

    def of(self, pods: PodSet) -> Tally:
        if known := self._sets.use(pods):
            return known[0]
        tally, marks = Tally(), self._set_index.rarest(pods)
        for cohort in self._cohort_index.find(self._cohort_index.rarest(pods)):
            if self.includes(pods, cohort):
                for node, number in cohort.by_node.items():
                    tally.add(node, number)
        self._set_index.add((pods, tally), marks)
        if oldest := self._sets.keep(pods, (tally, marks)):
            self._forget(oldest[0], *oldest[1])
        return tally

    def terms_about(self, pod: PodInfo) -> list[tuple[Term, Tally]]:
        """The terms of placed pods that select this one, each with where the pods are that have it."""
        found = self._term_index.find(_marks(pod)) if self._terms else ()
        return [(term, tally) for term, tally in found if self.includes(term.pods, pod)]

    def namespaces_changed(self) -> None:
        for pods in [pods for pods in self._sets if pods.namespace_selector is not None or pods.within]:
            self._forget(pods, *self._sets.pop(pods))

    def _forget(self, pods: PodSet, tally: Tally, marks: Sequence[_Mark]) -> None:
        self._set_index.remove((pods, tally), marks)

    def account(self, pod: PodInfo, node: NodeInfo, step: int) -> None:
        marks = _marks(pod)
        name = (pod.terminating, *marks)
        if (cohort := self._cohorts.get(name)) is None:
            cohort = self._cohorts[name] = _Cohort(pod)
            self._cohort_index.add(cohort, marks)
        # One copy of the labels serves them all.
        pod.labels = cohort.labels
        count(cohort.by_node, node, step)
        if not cohort.by_node:
            self._cohort_index.remove(self._cohorts.pop(name), marks)
        for pods, tally in self._set_index.find(marks):
            if self.includes(pods, cohort):
                tally.add(node, step)
        for term in pod.needs.terms:
            self._account_term(term, node, step)

    def _account_term(self, term: Term, node: NodeInfo, step: int) -> None:
        if (known := self._terms.get(term)) is None:
            known = self._terms[term] = Tally(), self._term_index.rarest(term.pods)
            self._term_index.add((term, known[0]), known[1])
        tally, marks = known
        tally.add(node, step)
        if not tally.by_node:
            del self._terms[term]
            self._term_index.remove((term, tally), marks)
