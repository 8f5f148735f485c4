"""Rules over one object, and what Kubernetes 1.34 makes of them."""

TEXT = {"type": "string", "maxLength": 20}
INTEGER = {"type": "integer"}
PORT = {"type": "object", "required": ["name"], "properties": {"name": TEXT, "port": INTEGER}}


def array(items, **extensions):
    return {"type": "array", "maxItems": 9, "items": items} | {
        f"x-kubernetes-{name.replace('_', '-')}": value for name, value in extensions.items()
    }


PROPERTIES = {
    "n": (INTEGER, 3),
    "ratio": ({"type": "number"}, 2),
    "a-b": (TEXT, "dash"),
    "namespace": (TEXT, "ns"),
    "empty": (TEXT | {"nullable": True}, None),
    "either": ({"x-kubernetes-int-or-string": True}, "50%"),
    "data": ({"type": "string", "format": "byte", "maxLength": 20}, "aGk="),
    "day": ({"type": "string", "format": "date"}, "2020-02-29"),
    "at": ({"type": "string", "format": "date-time"}, "2020-02-29T01:00:00+01:00"),
    "wait": ({"type": "string", "format": "duration"}, "2 days"),
    "tags": (array(TEXT, list_type="set"), ["b", "a"]),
    "ports": (array(PORT, list_type="map", list_map_keys=["name"]), [{"name": "a", "port": 1}, {"name": "b"}]),
    "weights": ({"type": "object", "maxProperties": 9, "additionalProperties": {"type": "number"}}, {"k": 1}),
}
SCHEMA = {"type": "object", "properties": {name: schema for name, (schema, _) in PROPERTIES.items()}}
OBJECT = {name: value for name, (_, value) in PROPERTIES.items()}

TRUE = r"""
1 + 2 * 3 == 7 && -7 / 2 == -3 && -7 % 2 == -1 && 0x10u == 16u && -9223372036854775808 < 0
1 < 1.5 && 2u > 1 && dyn(1) == 1.0 && dyn(true) != 1 && !(dyn(true) in [1]) && 1.0 / 0.0 > 1e308
{dyn(true): 'a', dyn(1): 'b'}[true] == 'a' && {1: 2}.all(k, k == 1) && {true: 1}.all(k, k)
r'\n' == '\\n' && '''a'b''' == "a'b" && b'\xc3\251' == bytes('\u00e9') && size('\u00e9') == 1
(1 / 0 == 1 || true) && !(1 / 0 == 1 && false) && [0, 1].exists(x, 1 / x == 1) && ![0, 1].all(x, 1 / x == 2)
[1, 2, 3].map(x, x > 1, x * 2) == [4, 6] && [1, 2].filter(x, x > 1) == [2] && [1, 2].exists_one(x, x == 2)
[1].all(x, [2].all(x, x == 2) && x == 1) && [5, 6].all(i, v, v == i + 5) && {'a': 1}.existsOne(k, v, v == 1)
[5].transformList(i, v, i + v) == [5] && {'a': 1}.transformMap(k, v, v + 1) == {'a': 2}
{'a': 1}.transformMapEntry(k, v, {v: k}) == {1: 'a'}
int('-12') == -12 && int(-1.9) == -1 && uint(3) == 3u && double('1e3') == 1000.0 && bool('t')
string(1.0) == '1' && string(123456.5) == '123456.5' && string(0.00001) == '1e-05'
string(1000000.0) == '1e+06'
type(1) == int && type([]) == list && type(null) == null_type && type(int) == type
type(duration('1s')) == google.protobuf.Duration && type(optional.none()) == optional_type
timestamp('2020-01-01T00:00:00Z') + duration('1h30m') == timestamp('2020-01-01T02:30:00+01:00')
string(duration('-1.5s')) == '-1.5s' && duration('90m').getHours() == 1 && int(timestamp(5)) == 5
duration('1.5s').getMilliseconds() == 1500
string(timestamp('2020-01-01T00:00:00.50+01:00')) == '2020-01-01T00:00:00.5+01:00'
timestamp(0).getHours('Asia/Tokyo') == 9 && timestamp(0).getDate('-01:00') == 31 && timestamp(0).getDayOfWeek() == 4
'hello'.charAt(1) == 'e' && 'hello'.lastIndexOf('l', 2) == 2 && 'hello'.substring(1, 3) == 'el'
'abc'.indexOf('c', 1) == 2 && ' a '.trim() == 'a' && '\u00e9a'.upperAscii() == '\u00e9A'
'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'ab'.split('') == ['a', 'b'] && ''.split('') == [] && ''.split(',') == ['']
'aaa'.replace('a', 'b', 2) == 'bba' && self.tags.join('-') == 'b-a' && strings.quote('a"') == '"a\\""'
'%s %d %x %b %o%%'.format(['a', 1, 255, 5, 8]) == 'a 1 ff 101 10%'
'%.2f'.format([1234.5]) == '1,234.50'
'%e'.format([1052.0]) == '1.052000\u00d710\u2070\u00b3'
'%s %s'.format([[1.5, 'a'], {'k': true}]) == '[1.500000, "a"] {"k":true}'
'abc'.matches('^a.c$') && 'a12b3'.find('[0-9]+') == '12' && 'a12b3'.findAll('[0-9]*') == ['', '12', '3']
[1, 2].isSorted() && [1, 2].sum() == 3 && [2, 1].min() == 1 && ['a', 'b'].max() == 'b' && [1, 1].lastIndexOf(1) == 1
[3, 1].sort() == [1, 3] && [1, 2].reverse() == [2, 1] && [1, 1].distinct() == [1] && [1, 2].slice(1, 2) == [2]
[[1], [2]].flatten() == [1, 2] && lists.range(2) == [0, 1] && [1, 2].sortBy(x, -x) == [2, 1]
sets.contains([1, 2], [2]) && sets.equivalent([1], [1, 1]) && !sets.intersects([1], [2])
self.?empty.orValue('x') == 'x' && self.ports[?5].name.orValue('') == '' && [?self.?n, ?optional.none()] == [3]
self.?n.optMap(x, x + 1) == optional.of(4) && !optional.ofNonZeroValue('').hasValue() && {?'k': self.?empty} == {}
[1, 2].last().value() == 2 && optional.unwrap([optional.of(1)]) == [1]
url('https://u@[::1]:80/a b?k=1&k=2').getHostname() == '::1' && url('/a b').getEscapedPath() == '/a%20b'
url('/?k=1&k=2').getQuery() == {'k': ['1', '2']} && !isURL('a/b') && !isURL('http://a:b') && isURL('mailto:a@b')
quantity('1Ki') == quantity('1024') && quantity('1').add(2).asInteger() == 3 && !quantity('500m').isInteger()
quantity('1').compareTo(quantity('2')) == -1 && !isQuantity('1x') && quantity('1500m').asApproximateFloat() == 1.5
sign(quantity('-1')) == -1
ip('::1').isLoopback() && !isIP('01.2.3.4') && !isIP('::ffff:1.2.3.4') && !ip.isCanonical('::A')
cidr('10.0.0.1/8').containsIP('10.2.3.4') && string(cidr('10.0.0.1/8').masked()) == '10.0.0.0/8' && !isCIDR('::/129')
semver('1.0.0-2').isLessThan(semver('1.0.0-a')) && semver('v01.2', true) == semver('1.2.0+b') && !isSemver('1.2')
format.dns1123Label().validate('A').hasValue() && !format.named('dns1123LabelPrefix').value().validate('a-').hasValue()
self.a__dash__b == 'dash' && self.__namespace__ == self.namespace && !has(self.empty) && type(self.either) == string
type(self.ratio) == double && self.weights.k / 2.0 == 0.5 && self.data == b'hi' && self.wait == duration('48h')
self.day == self.at && self.tags == ['a', 'b'] && ['a', 'b'] != self.tags && size(self.tags + ['a', 'c']) == 3
self.ports == [self.ports[1], self.ports[0]] && size(self.ports + self.ports) == 2 && !has(self.ports[1].port)
""".strip().splitlines()

EVALUATION_ERRORS = {
    "9223372036854775807 + self.n > 0": "integer overflow",
    "1u - uint(self.n) > 0u": "unsigned integer overflow",
    "self.n / 0 == 1": "division by zero",
    "self.n % 0 == 1": "modulus by zero",
    "self.empty == ''": "no such key: empty",
    "self.weights['z'] > 0.0": "no such key: z",
    "self.tags[2] == ''": "index out of bounds: 2",
    "self.either > 1": "no such overload",
    "int(self.namespace) > 0": "type conversion error from 'string' to 'int'",
    "self.?empty.value() == ''": "optional.none() dereference",
    "self.a__dash__b.substring(5) == ''": "index out of range: 5",
    "quantity('1m').asInteger() == 0": "cannot convert value to integer",
}

COMPILE_ERRORS = {
    "self.x": "1:5: undefined field 'x'",
    "nope": "1:1: undeclared reference to 'nope' (in container '')",
    "self.n == 'a'": "1:8: found no matching overload for '_==_' applied to '(int, string)'",
    "self.n == 1.0": "1:8: found no matching overload for '_==_' applied to '(int, double)'",
    "self.n.size() > 0": "1:12: found no matching overload for 'size' applied to 'int.()'",
    "size([1, 'a']) > 0": "1:10: expected type 'int' but found 'string'",
    "'a'.matches('(')": "1:13: invalid matches argument",
    "duration('1d') > duration('1s')": "1:10: invalid duration argument",
    "has(self)": "1:5: invalid argument to has() macro",
    "self.n.all(x, true)": "1:5: expression of type 'int' cannot be range of a comprehension",
    "self.n = 1": "1:8: Syntax error: token recognition error at: '= '",
    "self.n >": "1:9: Syntax error: mismatched input '<EOF>' expecting",
    "9223372036854775808 > 0": "1:1: invalid int literal",
    "cel.bind(x, true, x)": "1:1: undeclared reference to 'cel'",
}
