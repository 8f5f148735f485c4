"""Targets that read text."""

import contextlib
from datetime import datetime

import msgspec

from kubette.api.jsonpath import JsonPath, as_text
from kubette.api.objects import identical
from kubette.api.quantity import parse_quantity
from kubette.api.selectors import Matcher, parse_field_selector, parse_label_selector
from kubette.api.timestamps import format_age, format_micro_time, format_time, parse_duration, parse_time
from kubette.cel import DYN, Budget, CelError, CompileError, Environment
from kubette.rules.cron import Calendar, parse_schedule
from kubette.schema.bodies import dump_yaml, parse_json, parse_yaml, parse_yaml_documents
from kubette.schema.model import DecodeError
from tests.fuzz.target import target, text_of

LABELS = ({}, {"a": "b"}, {"a": "", "n": "7"}, {"a": "c", "b": "b", "n": "-1", "x.y/z": "1"})
VALUE = {
    "a": [{"b": 1, "c": "x"}, {"b": 2.5, "c": None}, [[0]], "s", True],
    "m": {"k.l": {"b": "x"}},
    "n": 7,
    "s": "é1",
}
# An hour before New York's clocks go forward.
INSTANT = 1772949600


def parsed(parse, data):
    """None if it is refused."""
    with contextlib.suppress(ValueError):
        return parse(text_of(data))


@target("a=b,n>5,!c", "a in (b,c), x.y/z notin (1),b", "a!=,n<9,a==b,n>1,n>3")
def labels(data):
    if (selector := parsed(parse_label_selector, data)) is None:
        return False
    again, matcher = parse_label_selector(str(selector)), Matcher(selector)
    assert str(again) == str(selector)
    for each in LABELS:
        assert selector.matches(each) == again.matches(each) == matcher.matches(each)
    return True


@target("a=b,n!=7", r"metadata.name==a\,b\=c\\,a=")
def fields(data):
    if (selector := parsed(parse_field_selector, data)) is None:
        return False
    for each in LABELS:
        assert selector.matches(each) == Matcher(selector).matches(each)
    return True


@target("100m", "-1.5Gi", "12e-3", "+.5E", "100e999", "9223372036854775807Ki", "0.0000000001")
def quantity(data):
    if (amount := parsed(parse_quantity, data)) is None:
        return False
    again = parse_quantity(str(amount))
    assert again == amount and str(parse_quantity(str(again))) == str(again)
    return True


@target(
    "1h30m", "-1.5µs", ".5ms3ns", "2026-02-28T23:59:59Z", "0001-01-01T06:00:00.123456789+05:30", "9999-12-31T23:59:59Z"
)
def times(data):
    if (seconds := parsed(parse_duration, data)) is not None:
        assert abs(seconds) < 2**63 / 1e9 and format_age(seconds)
        return True
    if (instant := parsed(parse_time, data)) is None:
        return False
    for write in (format_time, format_micro_time):
        written = write(instant)
        assert abs(parse_time(written) - instant) <= 1 or written.startswith(
            ("0001-01-01T00:00:00", "9999-12-31T23:59:59")
        )
    return True


@target("*/5 1-3,7 * jan-mar mon", "@daily", "@every 1h30m", "TZ=America/New_York 30 2 ? * 0", "0 0 29 2 *")
def cron(data):
    if (schedule := parsed(parse_schedule, data)) is None:
        return False
    if (due := schedule.next(INSTANT)) is not None:
        assert due > INSTANT
        if due < INSTANT + 86400:
            assert schedule.latest(INSTANT, due) == due and schedule.latest(INSTANT, due - 1) is None
        if isinstance(schedule, Calendar):
            local = datetime.fromtimestamp(due, schedule.zone)
            assert local.minute in schedule.minutes and local.hour in schedule.hours and local.month in schedule.months
    return True


@target("{.a[0].b}", '.a[?(@.c=="x")].b', "..b", r".m.k\.l['b','c']", "$.a[1:-1:2][*]", ".a[?(@.b>=1.5)]", ".*[?(@.b)]")
def jsonpath(data):
    if (path := parsed(JsonPath, data)) is None:
        return False
    try:
        as_text(path.find(VALUE))
    except ValueError as error:
        assert "matches more than" in str(error)
    return True


@target(
    "self.a.exists(x, type(x) == map && has(x.b) && x.b > 1) ? -1 : 0x1F % 7",
    r"""'\u00e9\x41\101'.matches(r'^\w') || b"\xff".size() == int(1u) // note""",
    "{'k': [1.5e3, 2.0]}['k'].map(x, x > 0.0, string(x)).join('-').split('-', 1)[0].substring(1).charAt(0)",
    "self.?m.?z.orValue([?optional.none(), 1]) != null && self.m.all(k, v, k in ['''a'''])",
    "timestamp('2026-01-01T00:00:00Z').getHours('+01:00') + (duration('1h') - duration('2s')).getSeconds()",
    "quantity('1Gi').add(1).asApproximateFloat() > double('1e3') && semver('v1.2', true).major() == 1",
    "cidr('10.0.0.0/8').containsIP(ip('::1')) || url('https://a:1/b?c=d').getQuery().size() > 0",
    "'%s %d %.2f %e %x %b'.format([self.a, 1, 2.5, 1.0, 'a', 3]).replace('1', '22', 1).findAll('[0-9]+', 2)",
    "cel.bind(x, lists.range(5), [x.slice(1, 3), x.reverse()].flatten().sortBy(y, -y).distinct().sum())",
    "sets.contains([1], [1]) && format.dns1123Label().validate(strings.quote(self.s)).hasValue()",
    "[1, 2].transformMap(i, v, uint(v) * 2u).size() + 'abc'.indexOf('c', 1) + int(timestamp(0) + duration('1s'))",
)
def cel(data):
    try:
        program = Environment({"self": DYN}, with_bind=True, with_list_extensions=True).compile(text_of(data))
    except CompileError:
        return False
    assert program.estimated_cost >= 0
    with contextlib.suppress(CelError):
        program.evaluate({"self": VALUE}, Budget(20_000))
    return True


@target(
    "a: &x {b: [1, 0x1f, 1e3, .5, ~, yes]}\nc:\n  <<: *x\n  d: |\n    text\n  'e': \"\\u00e9\\n\"\n---\n- !!str 1\n",
    "\ufeff# note\r\n? 1\r\n: !!binary aGk=\r\n2.5: >-\r\n  a\r\n  b\r\nk: [{<<: [{a: 1}]}, 1_000, 0o7, '<<', =]\r\n",
    '{"a": [1.0, 1e400, "b"], "a": {"<<": null}}',
)
def yaml(data):
    with contextlib.suppress(DecodeError):
        parse_yaml_documents(data)
    try:
        value = parse_yaml(data, [])
    except DecodeError:
        return False
    msgspec.json.encode(value)
    assert parse_yaml(dump_yaml(value)) == value
    return True


@target(
    '{"a": [1, -2.5e3, "\\ud83d\\ude00\\u003a", null, true], "b": {"c": 1, "c": {}}}', "\ufeff[18446744073709551616]"
)
def json(data):
    try:
        value = parse_json(data, [])
    except DecodeError:
        return False
    assert identical(parse_json(msgspec.json.encode(value)), value)
    return True
