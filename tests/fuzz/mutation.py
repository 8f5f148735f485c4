"""Changes to inputs that a fuzzer does not come to by changing bytes."""

import copy
import json

_ODD = [
    *(None, True, 0, -1, 1, 65536, 2**31, 2**63 - 1, -(2**63), 2**64, 0.5, 1e308),
    *("", " ", "\0", "é", "²", "-", "*", "/", "..", "0", "-1", "1e999", "50%", "9" * 5000, "a" * 300, "::", "[", "{"),
    *("0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "AA==", "1.2.3.4/33", "https://[", "%zz"),
    *([], {}, [None], [[]], [{}], [""], {"": None}, {"": ""}),
]
STRETCHED_BYTES = 100_000


def _places(holder):
    for step in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, step
        if isinstance(holder[step], dict | list):
            yield from _places(holder[step])


def reshaped(data, other, random, mutate):
    """JSON with one value dropped, doubled or replaced: by an odd one, a part of `other`, or what `mutate` makes."""
    root = [json.loads(data)]
    holder, step = random.choice(list(_places(root)))
    donor, name = random.choice(list(_places([json.loads(other)])))
    match random.randrange(7):
        case 0 if holder is not root:
            del holder[step]
        case 1 if isinstance(holder, list):
            holder.insert(step, holder[step])
        case 1 | 2 if isinstance(holder, dict):
            holder[str(name)] = donor[name]
        case 3:
            holder[step] = donor[name]
        case 4 if isinstance(holder[step], str):
            holder[step] = mutate(holder[step].encode(errors="replace"), 200).decode(errors="replace")
        case _:
            holder[step] = copy.deepcopy(random.choice(_ODD))
    return json.dumps(root[0], separators=(",", ":")).encode()


def stretched(data, random):
    """With a short piece repeated many times. It shows recursion, and cost that grows faster than the input."""
    start = random.randrange(len(data) + 1)
    end = start + random.choice((1, 1, 2, 2, 3, 4, 6, 10, 30))
    piece = data[start:end] or b"0"
    count = random.choice((STRETCHED_BYTES, 5000, 900)) // len(piece)
    return data[:start] + piece * count + data[random.choice((end, end, len(data))) :]
