import pytest

from kubette import cel


@pytest.mark.parametrize(
    "source",
    [
        "lists.range(999).all(a, lists.range(999).all(b, true || a / 0 == 1))",
        "lists.range(9999999999)",
        "['aaaaaaaa']" + ".map(s, s + s)" * 60,
        "['aaaaaaaa']" + ".map(s, s.replace('', s))" * 9,
        "[[1]]" + ".map(l, l + l)" * 60,
        "[dyn(1)]" + ".map(l, dyn([l, l]))" * 60 + ".all(l, l == l)",
        "[dyn(1)]" + ".map(l, dyn([l, l]))" * 60 + ".all(l, '%s'.format([l]) == '')",
        "lists.range(9999999999) == [] || true",
    ],
    ids=lambda source: source[:40],
)
def test_runaway_expression_is_stopped(source):
    with pytest.raises(cel.CostExceeded) as stopped:
        cel.Environment({}, with_list_extensions=True).compile(source).evaluate({}, cel.Budget(per_expression=20_000))
    assert not stopped.value.shared


def test_budget_is_shared():
    program, budget = cel.Environment({}, with_list_extensions=True).compile("size(lists.range(600))"), cel.Budget(1000)
    assert program.evaluate({}, budget) == 600
    with pytest.raises(cel.CostExceeded) as stopped:
        program.evaluate({}, budget)
    assert stopped.value.shared


@pytest.mark.parametrize(("bounds", "fits"), [({}, False), ({"maxItems": 100}, True)])
def test_estimate_follows_the_schema(bounds, fits):
    numbers = cel.type_of_schema({"type": "array", "items": {"type": "integer"}, **bounds})
    program = cel.Environment({"self": numbers}).compile("self.all(a, self.exists_one(b, a == b))")
    assert (program.estimated_cost <= cel.ESTIMATED_COST_LIMIT) is fits


def test_cardinality():
    bounded = [{"type": "object"}, {"type": "array", "maxItems": 3}, {"additionalProperties": True, "maxProperties": 4}]
    assert cel.cardinality(bounded, cel.INT) == 12
    assert cel.cardinality([*bounded, {"type": "array"}], cel.INT) == 3 * 2**20 // 2


def test_root_shows_only_the_names_of_its_metadata():
    root = cel.type_of_schema({"type": "object"}, is_root=True)
    environment = cel.Environment({"self": root, "oldSelf": cel.optional_of(root)})
    program = environment.compile("oldSelf.metadata.name.orValue(self.kind)")
    assert program.references("oldSelf")
    assert program.result_type == cel.STRING
    assert program.evaluate({"self": {"kind": "K"}, "oldSelf": None}) == "K"
    assert program.evaluate({"self": {}, "oldSelf": {"metadata": {"name": "n"}}}) == "n"
    assert not environment.compile("[1].all(oldSelf, oldSelf > 0)").references("oldSelf")
    with pytest.raises(cel.CompileError, match="undefined field 'labels'"):
        environment.compile("self.metadata.labels")


def test_lazy_fields_are_computed_once_and_only_if_read():
    calls = []
    variables = cel.LazyObject({"a": lambda: calls.append("a") or 2, "b": lambda: calls.append("b")})
    environment = cel.Environment({"variables": cel.object_of("variables", {"a": cel.INT, "b": cel.INT})})
    assert environment.compile("variables.a * variables.a").evaluate({"variables": variables}) == 4
    assert calls == ["a"]


@pytest.mark.parametrize("source", ["[1].sort()", "[1].sortBy(x, x)", "lists.range(1)"])
def test_list_extensions_are_refused_in_new_expressions(source):
    with pytest.raises(cel.CompileError, match="undeclared reference"):
        cel.Environment({}).compile(source)


def test_bind():
    assert cel.Environment({}, with_bind=True).compile("cel.bind(x, 2, x * x)").evaluate({}) == 4


def test_authorizer_asks_the_caller():
    asked = []

    def decide(user, attributes):
        asked.append((user["username"], attributes))
        return cel.Decision(allowed=True)

    authorizer = cel.Authorizer(decide, {"username": "u"})
    bindings = {"authorizer": authorizer, "authorizer.requestResource": authorizer.resource_check("", "pods")}
    environment = cel.Environment({"authorizer": cel.AUTHORIZER, "authorizer.requestResource": cel.RESOURCE_CHECK})
    source = (
        "authorizer.serviceAccount('n', 's').path('/x').check('get').allowed()"
        " && authorizer.requestResource.name('p').check('list').allowed()"
    )
    assert environment.compile(source).evaluate(bindings) is True
    assert asked == [
        ("system:serviceaccount:n:s", {"path": "/x", "verb": "get"}),
        ("u", {"group": "", "resource": "pods", "name": "p", "verb": "list"}),
    ]
