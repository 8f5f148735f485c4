import contextlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubette import cel
from kubette.cel.library import functions
from tests.cel import cases

ENVIRONMENT = cel.Environment({"self": cel.type_of_schema(cases.SCHEMA)}, with_list_extensions=True)


def evaluate(source):
    return ENVIRONMENT.compile(source).evaluate({"self": cases.OBJECT})


@pytest.mark.parametrize("source", cases.TRUE)
def test_holds(source):
    assert evaluate(source) is True
    assert ENVIRONMENT.compile(source).estimated_cost < cel.ESTIMATED_COST_LIMIT


@pytest.mark.parametrize(("source", "message"), cases.EVALUATION_ERRORS.items())
def test_evaluation_error(source, message):
    with pytest.raises(cel.EvaluationError, match=re.escape(message)):
        evaluate(source)


@pytest.mark.parametrize(("source", "message"), cases.COMPILE_ERRORS.items())
def test_compile_error(source, message):
    with pytest.raises(cel.CompileError, match=re.escape(f"ERROR: <input>:{message}")):
        ENVIRONMENT.compile(source)


@pytest.mark.parametrize(
    "source",
    ["(" * 999, "[" * 999, "size(" * 999, "1" + "+1" * 999, "1?1:" * 999, " " * 100_001, "[1]" + ".map(x,{x:x})" * 40],
    ids=lambda source: source[:12],
)
def test_source_past_a_limit_is_refused(source):
    with pytest.raises(cel.CompileError, match=r"limit|too deeply"):
        ENVIRONMENT.compile(source)


def test_source_within_the_limits_is_evaluated():
    assert evaluate("dyn(" * 98 + "1" + ")" * 98) == 1
    assert evaluate(" && ".join(["true"] * 2000)) is True


def only_stated_errors(source):
    with contextlib.suppress(cel.CelError):
        program = ENVIRONMENT.compile(source)
        assert program.estimated_cost >= 0
        program.evaluate({"self": cases.OBJECT}, cel.Budget(10_000))


PIECES = sorted({piece for source in cases.TRUE[:12] for piece in re.findall(r"\w+|\S", source)})
ATOMS = [
    *("0", "-1", "9223372036854775807", "1u", "1.5", "(0.0/0.0)", "1e308", "true", "null", "''", "'%s'", "b'\\xff'"),
    *("[]", "[1]", "['a']", "{}", "{true: 1}", "self", "int", "optional.none()", "self.?n", "quantity('1e99')"),
    *("ip('::')", "cidr('::/0')", "url('/')", "semver('1.0.0')", "timestamp('0001-01-01T00:00:00Z')", "format.uri()"),
    *(f"self.{name}" for name in ("either", "at", "wait", "tags", "ports", "weights")),
]
FORMS = ["@.k", "@.?k", "has(@.k)", "[?@]", "{@: @}", "@ ? @ : @", "@ in @", "@[@]", "@[?@]", "-@", "@ || @"]
FORMS += [f"@ {operator} @" for operator in ("+", "-", "*", "/", "%", "<", "==")]
FORMS += [f"@.{name}(x, @)" for name in ("all", "map", "filter", "sortBy", "optMap", "optFlatMap")]
FORMS += ["@.sortBy(x, x)", "@.transformMap(k, v, v)", "@.transformMapEntry(k, v, @)"]
FORMS += sorted(
    {
        f"{'@.' * each.is_method}{name}({', '.join('@' * (len(each.parameters) - each.is_method))})"
        for name, overloads in functions().items()
        for each in overloads
        if name[0].isalpha()
    }
)


def fill(form, arguments):
    remaining = iter(arguments)
    return re.sub("@", lambda _: f"dyn({next(remaining)})", form)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_fails_only_in_the_stated_ways(source):
    only_stated_errors(source)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(
    st.recursive(
        st.sampled_from(ATOMS),
        lambda inner: st.builds(fill, st.sampled_from(FORMS), st.tuples(inner, inner, inner, inner)),
    )
)
def test_any_expression_fails_only_in_the_stated_ways(source):
    only_stated_errors(source)


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_escaped_text_reads_back(text):
    assert evaluate("'" + "".join(f"\\U{ord(character):08x}" for character in text) + "'") == text
