"""What is kept from one decision to the next gives the same answers as filtering and scoring every node anew."""

import random
from collections import Counter

import pytest

from kubette.api.ids import POD_DISRUPTION_BUDGETS, SERVICES
from kubette.api.objects import Key, key_of, name_of
from kubette.rules.affinity import PREFERRED, REQUIRED
from kubette.scheduler import placement, ranking, state, tallies
from kubette.scheduler.fitting import Filters
from kubette.scheduler.framework import LocalPlugin
from kubette.scheduler.placement import NoNode
from kubette.scheduler.preemption import Plan
from kubette.scheduler.ranking import Ranking
from tests.scheduler.offline import HOST, ZONE, Offline, candidate, node, on, pod

APPS, NAMESPACES, ENOUGH = ("web", "db", "cache"), ("default", "other"), 5
PACKER = {"pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}]}


def some_node(chance, name):
    def maybe(share, value):
        return value if chance.random() < share else type(value)()

    labels = maybe(0.9, {ZONE: chance.choice("abc")}) | maybe(0.5, {"disk": "fast"})
    taints = maybe(0.3, [{"key": "slow", "effect": chance.choice(["NoSchedule", "PreferNoSchedule"])}])
    images = maybe(0.4, [{"names": ["app:1"], "sizeBytes": 900 * 2**20}])
    return node(name, labels, taints, images, cpu=chance.choice("248"), pods=chance.choice(["3", "110"]))


def some_template(chance):
    def selector():
        apps = {"matchExpressions": [{"key": "app", "operator": chance.choice(["In", "NotIn"]), "values": APPS[:2]}]}
        return chance.choice([{"matchLabels": {"app": chance.choice(APPS)}}] * 2 + [apps, {}])

    def term():
        scope = chance.choice([{}, {}, {"namespaces": NAMESPACES}, {"namespaceSelector": {"matchLabels": {"a": "b"}}}])
        return {"labelSelector": selector(), "topologyKey": chance.choice([HOST, ZONE]), **scope}

    def side():
        wish = {"weight": chance.randint(1, 100), "podAffinityTerm": term()}
        return chance.choice([{REQUIRED: [term() for _ in range(chance.randint(1, 2))]}, {PREFERRED: [wish]}])

    def constraint(key):
        return {
            "topologyKey": key,
            "maxSkew": chance.randint(1, 2),
            "labelSelector": selector(),
            "whenUnsatisfiable": chance.choice(["DoNotSchedule", "ScheduleAnyway"]),
            "nodeTaintsPolicy": chance.choice(["Honor", "Ignore"]),
        }

    def few(options):
        return {name: value for name, value in options.items() if chance.random() < 0.25}

    fast = {"weight": 5, "preference": {"matchExpressions": [{"key": "disk", "operator": "Exists"}]}}
    return {
        "labels": {"app": chance.choice(APPS)},
        "namespace": chance.choice(NAMESPACES),
        "requests": {"cpu": chance.choice(["0", "300m", "1500m"]), "memory": "1Gi"},
        "priority": chance.choice([0, 0, 10]),
        "affinity": few({"podAffinity": side(), "podAntiAffinity": side(), "nodeAffinity": {PREFERRED: [fast]}}),
        "topologySpreadConstraints": [constraint(key) for key in (HOST, ZONE) if chance.random() < 0.3],
    } | few(
        {
            "nodeSelector": {"disk": "fast"},
            "tolerations": [{"operator": "Exists"}],
            "ports": [{"hostPort": 80, "protocol": "TCP"}],
        }
    )


class World:
    """The objects, and a scheduler that has seen each change to them."""

    def __init__(self, chance):
        self.chance, self.profile = chance, chance.choice([{}, PACKER])
        self.nodes = {name: some_node(chance, name) for name in (f"node-{number}" for number in range(14))}
        self.pods, self.nominated, self.namespaces, self.others = {}, {}, {}, {}
        self.live = Offline(self.nodes.values(), (), self.namespaces, self.profile)

    def anew(self):
        fresh = Offline(self.nodes.values(), self.pods.values(), self.namespaces, self.profile)
        for (resource, _), obj in self.others.items():
            fresh.store(resource, obj)
        for obj in self.nominated.values():
            fresh.state.nominate(candidate(obj).info)
        return fresh

    def place(self, obj):
        self.pods[key_of(obj)] = obj
        self.live.state.place(candidate(obj).info)

    def change(self, newcomer):
        chance, cluster = self.chance, self.live.state
        name, app = f"node-{chance.randrange(16)}", {"app": chance.choice(APPS)}
        meta = {"name": app["app"], "namespace": chance.choice(NAMESPACES)}
        match chance.randrange(24):
            case 0:
                self.nodes[name] = some_node(chance, name)
                cluster.set_node(name, self.nodes[name])
            case 1 if name in self.nodes:
                del self.nodes[name]
                cluster.set_node(name, None)
            case 2 | 3 if name in self.nodes:
                self.nodes[name] = self.nodes[name] | {"status": some_node(chance, name)["status"]}
                cluster.set_node(name, self.nodes[name])
            case 4 | 5 | 6 | 7 | 8 | 9 | 10 if self.pods:
                cluster.remove(key_of(self.pods.pop(chance.choice(list(self.pods)))))
            case 11 | 12 if self.pods:
                old = chance.choice(list(self.pods.values()))
                changed = chance.choice([{"labels": app}, {"deletionTimestamp": "2025-01-01T00:00:00Z"}])
                self.place(old | {"metadata": old["metadata"] | changed})
            case 13:
                self.nominated[key_of(newcomer)] = on(newcomer, name)
                cluster.nominate(candidate(on(newcomer, name)).info)
            case 14 if self.nominated:
                cluster.withdraw(self.nominated.popitem()[0])
            case 15:
                self.namespaces[Key("", meta["namespace"])] = chance.choice([{}, {"a": "b"}])
                cluster.tallies.namespaces_changed()
            case 16:
                self.store(SERVICES, {"metadata": meta, "spec": {"selector": app}})
            case 17:
                status = {"disruptionsAllowed": chance.randrange(2)}
                budget = {"metadata": meta, "spec": {"selector": {"matchLabels": app}}, "status": status}
                self.store(POD_DISRUPTION_BUDGETS, budget)

    def store(self, resource, obj):
        self.others[resource, key_of(obj)] = obj
        self.live.store(resource, obj)


def plainly(fresh, obj, names):
    """Of these nodes: how many would do, the best of those, and why the others would not."""
    cluster, profile, pending = fresh.state, fresh.profile, candidate(obj)
    feasible, rejections = [], Counter()
    for each in map(cluster.nodes.get, names):
        with cluster.supposing(cluster.nominees_ahead(each, pending.needs.priority)):
            refusal = Filters(profile.filters, pending).refusal(each)
        if refusal := refusal or Filters(profile.filters, pending).refusal(each):
            rejections[refusal.rejection] += 1
        else:
            feasible.append(each)
    totals = dict.fromkeys(feasible, 0)
    for plugin, weight in profile.scorers if feasible else ():
        rating = isinstance(plugin, LocalPlugin) and plugin.rating(pending)
        scores = map(rating, feasible) if rating else plugin.score(pending, dict.fromkeys(feasible, 1))
        for each, score in zip(feasible, scores or (), strict=False):
            totals[each] += weight * score
    return len(feasible), {each.name for each in feasible if totals[each] == max(totals.values())}, rejections


def outline(plan):
    return plan.cost if isinstance(plan, Plan) else plan


@pytest.mark.parametrize("seed", range(16))
async def test_every_decision_is_the_plain_one(seed, monkeypatch):
    searched, search = [], Ranking.search
    monkeypatch.setattr(Ranking, "search", lambda self, *words: searched.append(self) or search(self, *words))
    monkeypatch.setattr(placement, "_ENOUGH_NODES", ENOUGH if seed % 2 else 100)
    monkeypatch.setattr(ranking, "_FEW_NODES", seed % 3 * 3)
    if seed % 4 == 3:
        # Each table also has to let go of entries.
        for module, limit in ((placement, "_MOST_FITTINGS"), (tallies, "_MOST_SETS"), (state, "_MOST_TOPOLOGIES")):
            monkeypatch.setattr(module, limit, 4)
    world = World(chance := random.Random(seed))
    templates, kept = [some_template(chance) for _ in range(5)], 0
    if seed >= 12:
        # Workloads that differ in their labels alone share a ranking, but for the nodes that have their pods.
        alike = {"requests": {"cpu": "100m"}, "namespace": "default"}
        templates = [alike | {"labels": {"app": APPS[number % 3]}} for number in range(5)]
        for app in APPS:
            world.store(
                SERVICES, {"metadata": {"name": app, "namespace": "default"}, "spec": {"selector": {"app": app}}}
            )
    for number in range(70):
        template = templates[number // 14 if chance.random() < 0.7 else chance.randrange(5)]
        obj, fresh = pod(f"pod-{number}", **template), world.anew()
        choice = world.live.profile.choose(candidate(obj))
        kept += searched[-1] in searched[:-1]
        sample = [each.name for each in searched[-1]._filed]
        feasible, best, rejections = plainly(fresh, obj, sample)
        assert feasible >= placement._ENOUGH_NODES or sorted(sample) == sorted(world.nodes)
        if isinstance(choice, NoNode):
            assert (feasible, choice.rejections) == (0, rejections)
            assert outline(await world.live.plan(obj)) == outline(await fresh.plan(obj))
        else:
            assert {choice.nodes[place].name for run in choice.runs for place in run} == best
            world.place(on(obj, choice.pick(chance).name))
        world.change(pod(f"nominee-{number}", **chance.choice(templates)))
    assert kept > 10


def test_a_tally_is_the_pods_that_its_set_includes():
    world = World(chance := random.Random(1))
    templates = [some_template(chance) for _ in range(40)]
    terms = [term for template in templates for term in candidate(pod("any", **template)).needs.terms]
    cluster, counts = world.live.state, world.live.state.tallies
    for number in range(60):
        world.place(on(obj := pod(f"pod-{number}", **chance.choice(templates)), chance.choice(list(world.nodes))))
        world.change(pod(f"nominee-{number}"))
        placed, info = cluster.placed.values(), candidate(obj).info
        for pods in (term.pods for term in terms[:number]):
            expected = Counter(each.node_name for each in placed if counts.includes(pods, each))
            assert {at.name: pods for at, pods in counts.of(pods).by_node.items()} == expected
        held = Counter(term for each in placed for term in each.needs.terms if counts.includes(term.pods, info))
        assert {term: sum(tally.by_node.values()) for term, tally in counts.terms_about(info)} == held


def apart(key):
    return {"podAntiAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": key}]}}


EVENLY = {"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
WEB = {"app": "web"}


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"affinity": apart(HOST)},
        {"topologySpreadConstraints": [EVENLY | {"labelSelector": {"matchLabels": WEB}}], "nodeSelector": {"a": "b"}},
    ],
)
def test_like_pods_take_few_steps_each_and_reach_every_node(spec):
    nodes = [node(f"node-{number}", {ZONE: str(number // 200), "a": "b"}) for number in range(600)]
    offline, chance = Offline(nodes), random.Random(0)
    offline.store(SERVICES, {"metadata": {"name": "web", "namespace": "default"}, "spec": {"selector": WEB}})
    chosen = [offline.schedule(pod(f"pod-{number}", WEB, {"cpu": "1"}, **spec), chance) for number in range(600)]
    assert sorted(chosen) == sorted(map(name_of, nodes))
    assert offline.state.pace.steps < 20 * len(chosen)


def test_small_workloads_that_come_mixed_take_few_steps_too():
    offline, chance = Offline([node(f"node-{number}") for number in range(600)]), random.Random(0)
    for app in map(str, range(100)):
        offline.store(SERVICES, {"metadata": {"name": app, "namespace": "default"}, "spec": {"selector": {"app": app}}})
    chosen = [offline.schedule(pod(f"pod-{number}", {"app": str(number % 100)}), chance) for number in range(500)]
    assert all(len(set(chosen[app::100])) == 5 for app in range(100))
    assert offline.state.pace.steps < 20 * len(chosen)
