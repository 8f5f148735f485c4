"""Requests and limits of compute resources, and the overhead that a runtime adds to them."""

from kubette.api.checks import Rule
from kubette.api.fields import Field
from kubette.api.quantity import parse_quantity
from kubette.kinds.shared.compute import container_resource_name, resource_amount
from kubette.rules.resources import is_huge_pages, may_overcommit


def _whole_pages(name: str, amount: Field) -> None:
    try:
        page = parse_quantity(name.removeprefix("hugepages-"))
    except ValueError:
        page = parse_quantity(0)
    if page.nanos <= 0 or page.millis % 1000 or parse_quantity(amount.value).units % page.units:
        amount.invalid(f"{amount.value} is not positive integer multiple of {name}")


def _requests_fit_limits(resources: Field) -> None:
    requests, limits = resources["requests"], resources["limits"].value or {}
    for name, request in (requests.value or {}).items():
        if name not in limits:
            if not may_overcommit(name):
                resources["limits"].missing("Limit must be set for non overcommitable resources")
        elif parse_quantity(request) != parse_quantity(limits[name]) and not may_overcommit(name):
            requests.holding(request).invalid(f"must be equal to {name} limit of {limits[name]}")
        elif parse_quantity(request) > parse_quantity(limits[name]):
            requests.holding(request).invalid(f"must be less than or equal to {name} limit of {limits[name]}")


def requirements(name_rule: Rule) -> Rule:
    def check(resources: Field) -> None:
        names = set()
        for side in ("limits", "requests"):
            for name, amount in resources[side].entries():
                names.add(name)
                name_rule(amount.holding(name))
                resource_amount(name, amount)
                if is_huge_pages(name):
                    _whole_pages(name, amount)
        _requests_fit_limits(resources)
        if not names & {"cpu", "memory"} and any(map(is_huge_pages, names)):
            resources.forbidden("HugePages require cpu or memory")

    return check


container_requirements = requirements(container_resource_name)


def overhead(amounts: Field) -> None:
    container_requirements(amounts.holding({"limits": amounts.value}))
