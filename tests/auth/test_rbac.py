import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.api.ids import CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, PODS, ROLE_BINDINGS, ROLES
from kubette.api.objects import Key
from kubette.api.request import Request, User
from kubette.api.status import Forbidden
from kubette.auth.defaults import AUTOUPDATE
from kubette.rules.access import Access
from kubette.rules.rbac import allows, uncovered
from tests.support.clusters import local_cluster
from tests.support.rbac import GROUP, binding, role, rule


async def test_access_follows_each_change_of_a_role_or_binding(api):
    ann = api.running.plane.client(User("ann"), "test")

    async def can_list(namespace="default"):
        await api.settle()
        try:
            return await ann.list(PODS, namespace) == []
        except Forbidden:
            return False

    await api.client.create(ROLE_BINDINGS, binding("b", "reader", "ann", role_kind="Role", namespace="default"))
    assert not await can_list()
    await api.client.create(ROLES, role("reader", rule("list", "pods"), namespace="default"))
    assert [await can_list(namespace) for namespace in ("default", "kube-system", "")] == [True, False, False]
    for verbs, expected in (("get", False), ("*", True)):
        await api.client.patch(ROLES, Key("default", "reader"), {"rules": [rule(verbs, "pods")]})
        assert await can_list() == expected
    await api.client.delete(ROLE_BINDINGS, Key("default", "b"))
    assert not await can_list()


async def test_a_grant_that_was_used_does_not_spread(api):
    async def allowed(name, verb="get", namespace="default", subresource="", user="ann", groups=()):
        request = Request(verb, PODS, namespace, name, subresource, user=User(user, groups))
        try:
            await api.running.plane.authorizer.require(request)
        except Forbidden:
            return False
        return True

    rules = rule("get", "pods"), rule("delete", "pods") | {"resourceNames": ["mine"]}
    await api.client.create(CLUSTER_ROLES, role("some", *rules))
    await api.client.create(ROLE_BINDINGS, binding("b", "some", "ann", namespace="default"))
    await api.settle()
    for _ in range(2):
        assert [await allowed("a"), await allowed("b"), await allowed("mine", "delete")] == [True] * 3
        assert not await allowed("a", "delete")
        assert not await allowed("a", namespace="kube-system")
        assert not await allowed("a", subresource="log")
        assert not await allowed("a", user="bob")


async def test_kubectl_grants_and_asks(start_cluster):
    cluster = await start_cluster(nodes=0)
    await cluster.kubectl("create", "rolebinding", "ann", "--clusterrole=admin", "--user=ann")
    assert await cluster.kubectl("auth", "can-i", "get", "pods", "--subresource=log", "--as=ann") == "yes\n"
    assert "deployments.apps" in await cluster.kubectl("auth", "can-i", "--list", "--as=ann")
    with pytest.raises(AssertionError, match='User "ann" cannot list resource "nodes" in API group "" at the cluster'):
        await cluster.kubectl("get", "nodes", "--as=ann")


async def test_aggregation_follows_labels_through_several_steps(start_cluster):
    cluster = await start_cluster(nodes=0)

    async def roles_with_widgets():
        await cluster.settle()
        roles = await cluster.client.list(CLUSTER_ROLES)
        return {each["metadata"]["name"] for each in roles if "widgets" in str(each["rules"])}

    await cluster.client.create(CLUSTER_ROLES, role("extra", rule("get", "widgets", "example.com")))
    for value, expected in (("true", {"extra", "view", "edit", "admin"}), (None, {"extra"})):
        labels = {f"{GROUP}/aggregate-to-view": value}
        await cluster.client.patch(CLUSTER_ROLES, Key("", "extra"), {"metadata": {"labels": labels}})
        assert await roles_with_widgets() == expected


async def test_a_restart_mends_the_defaults_and_keeps_what_was_added(tmp_path):
    discovery, basic, added = Key("", "system:discovery"), Key("", "system:basic-user"), rule("get", "widgets")
    settings = {"data_dir": tmp_path / "data", "api_only": True}
    async with local_cluster(tmp_path, **settings) as first:
        await first.client.patch(CLUSTER_ROLES, discovery, {"rules": [added]})
        await first.client.patch(
            CLUSTER_ROLES, basic, {"rules": [], "metadata": {"annotations": {AUTOUPDATE: "false"}}}
        )
        await first.client.patch(CLUSTER_ROLE_BINDINGS, discovery, {"subjects": [{"kind": "User", "name": "ann"}]})
        await first.client.delete(CLUSTER_ROLE_BINDINGS, basic)
        untouched = await first.client.get(CLUSTER_ROLES, Key("", "view"))
    async with local_cluster(tmp_path, **settings) as second:
        rules = (await second.client.get(CLUSTER_ROLES, discovery))["rules"]
        assert rules[0]["resources"] == ["widgets"]
        assert any(allows(each, Access(User("bob"), "get", path="/apis/apps")) for each in rules)
        assert not (await second.client.get(CLUSTER_ROLES, basic))["rules"]
        subjects = (await second.client.get(CLUSTER_ROLE_BINDINGS, discovery))["subjects"]
        assert [subject["name"] for subject in subjects] == ["ann", "system:authenticated"]
        assert await second.client.find(CLUSTER_ROLE_BINDINGS, basic)
        assert await second.client.get(CLUSTER_ROLES, Key("", "view")) == untouched


async def test_a_role_too_large_to_compare_is_refused(api):
    await api.client.create(CLUSTER_ROLES, role("maker", rule("create", "clusterroles", GROUP)))
    await api.client.create(CLUSTER_ROLE_BINDINGS, binding("maker", "maker", "ann"))
    await api.settle()
    many = [f"x{number}" for number in range(1000)]
    huge = role("huge", dict.fromkeys(("verbs", "apiGroups", "resources"), many))
    with pytest.raises(Forbidden, match="more than 20000 permissions"):
        await api.running.plane.client(User("ann"), "test").create(CLUSTER_ROLES, huge)


def some(*values, least=1):
    return st.lists(st.sampled_from(values), min_size=least, max_size=2)


RULES = st.fixed_dictionaries(
    {
        "verbs": some("get", "list", "*"),
        "apiGroups": some("", "apps", "*"),
        "resources": some("pods", "pods/log", "*/log", "*"),
        "resourceNames": some("a", "b", least=0),
    }
)


@given(st.lists(RULES, max_size=4), RULES)
def test_a_rule_is_covered_exactly_when_it_allows_nothing_new(held, wanted):
    accesses = [
        Access(User("ann"), verb, group, resource, subresource, name=name)
        for verb in ("get", "list", "other")
        for group in ("", "apps", "other")
        for resource in ("pods", "other")
        for subresource in ("", "log")
        for name in ("a", "b", "other")
    ]
    gains = any(allows(wanted, access) and not any(allows(each, access) for each in held) for access in accesses)
    assert any(uncovered(held, [wanted])) == gains


async def test_a_name_that_is_not_text_cannot_be_impersonated(api, call):
    assert (await call(api, "GET", "/api", None, [("Impersonate-User", b"\xff")])).code == 400
