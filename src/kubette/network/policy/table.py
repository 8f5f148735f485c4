"""Policies as an nftables table, and the smallest script that brings the kernel's copy up to date. It does no I/O.

A policy is a few chains and sets, and pods are elements of those sets, so a pod that comes or goes changes no rule.
Only addresses, numbers and our own words go into a script.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

from kubette.api.ips import Address
from kubette.network.interception import NFT_FAMILIES, POLICY_TABLE, replacing_table
from kubette.network.policy.model import Member, Policy, Rule

_TABLE = f"inet {POLICY_TABLE}"
_ADDRESS, _PAIR, _PORT = "{0}", "{0} . {0}", "{0} . inet_proto . inet_service"
_OWN_END, _FAR_END = {"ingress": "daddr", "egress": "saddr"}, {"ingress": "saddr", "egress": "daddr"}
_ELEMENTS_PER_LINE, _RANGES_PER_LINE = 20, 8


class _Element(NamedTuple):
    set: str
    key: str


def _in_both(rule: str) -> list[str]:
    """`{ip}` is the family's keyword, and `{v}` ends the names of its sets."""
    return [rule.format(ip=ip, v=version) for version, ip in NFT_FAMILIES.items()]


def _sets(name: str, shape: str = _ADDRESS) -> dict[str, str]:
    return {f"{name}{version}": shape.format(f"ipv{version}_addr") for version in NFT_FAMILIES}


def _empty_table() -> str:
    def chain(name: str, hook: str, *rules: str) -> str:
        head = [f"type filter hook {hook}", "ct state established,related accept"] if hook else []
        return f"chain {name} {{ {''.join(f'{rule}; ' for rule in (*head, *rules))}}}"

    sets = _sets("ingress") | _sets("egress") | _sets("intercepted") | _sets("selves", _PAIR)
    to_itself = _in_both("{ip} saddr . {ip} daddr @selves{v} accept")
    parts = [
        *(f"set {name} {{ type {kind}; }}" for name, kind in sets.items()),
        *(chain(f"{direction}_policies", "") for direction in _OWN_END),
        *(chain(direction, "", f"jump {direction}_policies", "drop") for direction in _OWN_END),
        chain("sender", "", *_in_both("{ip} saddr @egress{v} goto egress")),
        # These two see a Service's backend, and the address of a client that has not been masqueraded yet.
        chain("leaving", "forward priority 10", *to_itself, "goto sender"),
        chain("arriving", "forward priority 11", *to_itself, *_in_both("{ip} daddr @ingress{v} goto ingress")),
        # What the node answers in another's name is judged by that name. What is meant for the node itself is free.
        chain("before_nat", "prerouting priority -160", *_in_both("{ip} daddr @intercepted{v} goto sender")),
        chain(
            "to_node",
            "input priority 10",
            *_in_both("ct original {ip} daddr @intercepted{v} accept"),
            "ct status dnat goto sender",
        ),
    ]
    return replacing_table(POLICY_TABLE, "\n".join(parts))


class _Compiled:
    """One version of a policy. The names of its sets and chains start with `prefix`."""

    def __init__(self, prefix: str, policy: Policy) -> None:
        self.prefix, self.policy = prefix, policy
        self.sets = _sets(f"{prefix}_subjects")
        self.chains: dict[str, list[str]] = {}
        """Each jumps only to earlier ones."""
        for direction, rules in policy.rules.items():
            lines = [line for at, rule in enumerate(rules) for line in self._rule(direction, at, rule)]
            self.chains[f"{prefix}_{direction}"] = lines

    def _rule(self, direction: str, position: int, rule: Rule) -> Iterator[str]:
        name, end, verdict = f"{self.prefix}_{direction}{position}", _FAR_END[direction], "accept"
        if not rule.any_port:
            verdict = f"jump {name}"
            ports = self.chains[name] = [
                f"meta l4proto {protocol:d} th dport >= {first:d} th dport <= {last:d} accept"
                for protocol, first, last in rule.ranges
            ]
            if rule.names:
                self.sets |= _sets(f"{name}_ports", _PORT)
                ports += _in_both(f"{{ip}} daddr . meta l4proto . th dport @{name}_ports{{v}} accept")
        if rule.any_peer:
            yield verdict
        if rule.peers:
            self.sets |= _sets(f"{name}_peers")
            yield from _in_both(f"{{ip}} {end} @{name}_peers{{v}} {verdict}")
        for number, (network, exceptions) in enumerate(rule.blocks):
            field = f"{NFT_FAMILIES[network.version]} {end}"
            # nft refuses a set whose ranges overlap.
            widest: list[str] = []
            reached = -1
            for each in sorted(exceptions, key=lambda each: (int(each.network_address), each.prefixlen)):
                if int(each.broadcast_address) > reached:
                    widest.append(str(each))
                    reached = int(each.broadcast_address)
            # No line may be long, as transactions are cut only between lines.
            parts = [", ".join(widest[at : at + _RANGES_PER_LINE]) for at in range(0, len(widest), _RANGES_PER_LINE)]
            if len(parts) > 1:
                self.chains[f"{name}_block{number}"] = [*(f"{field} {{ {part} }} return" for part in parts), verdict]
                yield f"{field} {network} jump {name}_block{number}"
            else:
                outside = f" {field} != {{ {parts[0]} }}" if parts else ""
                yield f"{field} {network}{outside} {verdict}"

    def additions(self) -> Iterator[str]:
        yield from (f"add set {_TABLE} {name} {{ type {kind}; }}" for name, kind in self.sets.items())
        for name, rules in self.chains.items():
            yield f"add chain {_TABLE} {name}"
            yield from (f"add rule {_TABLE} {name} {rule}" for rule in rules)

    def entrances(self, direction: str) -> list[str]:
        rule = f"{{ip}} {_OWN_END[direction]} @{self.prefix}_subjects{{v}} jump {self.prefix}_{direction}"
        return _in_both(f"add rule {_TABLE} {direction}_policies {rule}") if self.policy.rules.get(direction) else []

    def removals(self) -> Iterator[str]:
        yield from (f"{verb} chain {_TABLE} {name}" for verb in ("flush", "delete") for name in self.chains)
        yield from (f"delete set {_TABLE} {name}" for name in self.sets)

    def elements(self, member: Member, namespace_labels: Mapping[str, str] | None) -> Iterator[_Element]:
        def entered(name: str, shape: str = _ADDRESS) -> Iterator[_Element]:
            return (_Element(f"{name}{address.version}", shape.format(address)) for address in member.addresses)

        policy = self.policy
        at_home = member.namespace == policy.namespace
        is_subject = member.here and at_home and policy.subjects.matches(member.labels)
        if is_subject:
            yield from entered(f"{self.prefix}_subjects")
            yield from entered("selves", _PAIR)
        for direction, rules in policy.rules.items():
            if is_subject:
                yield from entered(direction)
            for position, rule in enumerate(rules):
                name = f"{self.prefix}_{direction}{position}"
                if any(
                    (at_home if spaces is None else namespace_labels is not None and spaces.matches(namespace_labels))
                    and pods.matches(member.labels)
                    for spaces, pods in rule.peers
                ):
                    yield from entered(f"{name}_peers")
                if rule.names and (is_subject or direction == "egress"):
                    for port_name, protocol, number in member.ports:
                        if (port_name, protocol) in rule.names:
                            yield from entered(f"{name}_ports", f"{{0}} . {protocol:d} . {number:d}")


class PolicyTable:
    """A change to a pod costs one look at each policy, and a change to a policy one look at each pod."""

    def __init__(self) -> None:
        self._policies: dict[Hashable, _Compiled] = {}
        self._members: dict[Hashable, Member] = {}
        self._namespaces: dict[str, Mapping[str, str]] = {}
        self._versions = 0
        self._earned: defaultdict[Hashable, dict[Hashable, set[_Element]]] = defaultdict(dict)
        """By policy, then by member."""
        self._wanted: Counter[_Element] = Counter()
        self.start_over()

    def start_over(self) -> None:
        """Make the next script replace the whole table, whose state is unknown."""
        self._told_policies: dict[str, _Compiled] | None = None
        self._told: set[_Element] = set()
        self._touched = set(self._wanted)

    def set_intercepted(self, addresses: Iterable[Address]) -> None:
        self._earn(None, None, {_Element(f"intercepted{address.version}", str(address)) for address in addresses})

    def set_namespace(self, name: str, labels: Mapping[str, str] | None) -> None:
        if self._namespaces.get(name) == labels:
            return
        if labels is None:
            del self._namespaces[name]
        else:
            self._namespaces[name] = labels
        self._judge(self._policies, [key for key, member in self._members.items() if member.namespace == name])

    def set_member(self, key: Hashable, member: Member | None) -> None:
        if self._members.get(key) == member:
            return
        if member is None:
            del self._members[key]
        else:
            self._members[key] = member
        self._judge(self._policies, [key])

    def set_policy(self, key: Hashable, policy: Policy | None) -> None:
        if key in self._policies and self._policies[key].policy == policy:
            return
        for member in list(self._earned[key]):
            self._earn(key, member, set())
        del self._earned[key]
        self._policies.pop(key, None)
        if policy:
            self._versions += 1
            self._policies[key] = _Compiled(f"p{self._versions}", policy)
            self._judge([key], list(self._members))

    def _judge(self, policies: Iterable[Hashable], members: list[Hashable]) -> None:
        for policy in policies:
            for key in members:
                member = self._members.get(key)
                found = (
                    self._policies[policy].elements(member, self._namespaces.get(member.namespace)) if member else ()
                )
                self._earn(policy, key, set(found))

    def _earn(self, policy: Hashable, member: Hashable, elements: set[_Element]) -> None:
        before = self._earned[policy].pop(member, set())
        if elements:
            self._earned[policy][member] = elements
        if elements != before:
            self._wanted.update(elements)
            self._wanted.subtract(before)
            self._touched |= elements ^ before

    def next_scripts(self, most_lines: int | None = None) -> list[str]:
        """Transactions for `nft -f`, none if nothing changed. If one fails, call `start_over`.

        What forbids comes before what allows, so between two of them nothing passes that neither state lets pass.
        """
        lines = [_empty_table()] if self._told_policies is None else []
        before, now = self._told_policies or {}, {each.prefix: each for each in self._policies.values()}
        self._told_policies = now
        gone = [each for prefix, each in before.items() if prefix not in now]
        changes = self._element_changes({name for each in gone for name in each.sets})

        def elements(verb: str, *, isolating: bool) -> Iterator[str]:
            for (change, name), keys in changes.items():
                if change == verb and (name[:-1] in _OWN_END) == isolating:
                    step = _ELEMENTS_PER_LINE if most_lines and not isolating else len(keys)
                    for at in range(0, len(keys), step):
                        yield f"{verb} element {_TABLE} {name} {{ {', '.join(keys[at : at + step])} }}"

        rewired = list(_OWN_END) if before.keys() != now.keys() else []
        lines += [f"flush chain {_TABLE} {direction}_policies" for direction in rewired]
        lines += elements("add", isolating=True)
        lines += elements("delete", isolating=False)
        lines += [line for each in gone for line in each.removals()]
        lines += [line for prefix, each in now.items() if prefix not in before for line in each.additions()]
        lines += elements("add", isolating=False)
        lines += [line for direction in rewired for each in now.values() for line in each.entrances(direction)]
        lines += elements("delete", isolating=True)
        step = most_lines or len(lines) + 1
        return ["".join(f"{line}\n" for line in lines[at : at + step]) for at in range(0, len(lines), step)]

    def _element_changes(self, deleted_sets: set[str]) -> dict[tuple[str, str], list[str]]:
        changes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for element in self._touched:
            if self._wanted[element] and element not in self._told:
                self._told.add(element)
                changes["add", element.set].append(element.key)
            elif not self._wanted[element]:
                self._wanted.pop(element, None)
                if element in self._told and element.set not in deleted_sets:
                    changes["delete", element.set].append(element.key)
                self._told.discard(element)
        self._touched = set()
        return changes
