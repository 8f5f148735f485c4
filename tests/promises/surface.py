"""What programs may rely on. `python -m tests.promises.surface` adds what is new to surface.txt.

A line of the listing is a subject and its facts. A later release may add subjects and facts, and lose none. Facts that
start with "needs" are demands on the caller, so it is the other way round: they may go, and none may come.
"""

import argparse
import ast
import inspect
import sys
from pathlib import Path
from unittest.mock import Mock

import kubette
import kubette.testing
from kubette.cli.arguments import build_parser
from kubette.node.simulated.scripts import Behaviour, Scripts
from kubette.testing import plugin
from kubette.testing.redirect import environment_for
from kubette.testing.requests import Asked
from tests.support.rest import Rest

LISTING = Path(__file__).with_name("surface.txt")
_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__")


def of_callable(function):
    facts = ["is awaited" if inspect.iscoroutinefunction(function) else "is called"]
    for place, each in enumerate(inspect.signature(function).parameters.values(), 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            facts.append("*" if each.kind == each.VAR_POSITIONAL else "**")
            continue
        if each.kind != each.KEYWORD_ONLY:
            facts.append(f"{place}:{each.name}")
        if each.kind != each.POSITIONAL_ONLY:
            facts.append(each.name)
        facts.append(f"needs {each.name}" if each.default is each.empty else f"{each.name}={each.default!r}")
    return facts


def of_instance(name, instance):
    """What it has from Python's own classes is only named."""
    inherited = [each for each in type(instance).__mro__[:-1] if each.__module__ == "builtins"]
    yield f"{name} instance", ["exists", *(f"is a {each.__name__}" for each in inherited)]
    for member in dir(instance):
        if member in _PROTOCOLS:
            yield f"{name}.{member}", ["exists"]
        elif not (member.startswith("_") or any(hasattr(each, member) for each in inherited)):
            value = getattr(instance, member)
            yield f"{name}.{member}", of_callable(value) if callable(value) else ["exists"]


def of_python(cluster):
    for module in (kubette, kubette.testing):
        for name in module.__all__:
            value = getattr(module, name)
            # Only a cluster makes a Snapshot.
            is_made = callable(value) and name != "Snapshot"
            yield f"{module.__name__}.{name}", ["exists", *(of_callable(value) if is_made else ())]
    instances = {
        "Cluster": cluster,
        "Cluster.aio": cluster.aio,
        "Cluster.requests": cluster.requests,
        "Cluster.requests[]": Asked(*[""] * 7),
        "Cluster.fail_requests()": cluster.fail_requests(name="nobody"),
        "Node": kubette.testing.Node(),
        "Snapshot": cluster.snapshot(),
        "ApiError": kubette.testing.ApiError(""),
    }
    for name, instance in instances.items():
        yield from of_instance(name, instance)
    yield "Cluster.script keywords", [*of_callable(Scripts().add), *Behaviour._fields]


def of_pytest():
    for name, value in vars(plugin).items():
        if marker := getattr(value, "_fixture_function_marker", None):
            yield f"pytest fixture {name}", [f"lasts a {marker.scope}"]
    plugin.pytest_addoption(parser := Mock())
    plugin.pytest_configure(config := Mock())
    for call in parser.addini.call_args_list:
        yield f"pytest setting {call.args[0]}", [call.kwargs.get("type", "string")]
    for call in parser.addoption.call_args_list:
        yield from ((f"pytest option {name}", ["exists"]) for name in call.args)
    for call in config.addinivalue_line.call_args_list:
        yield f"pytest marker {call.args[1].partition('(')[0]}", ["exists"]


def of_command(parser, name="kubette"):
    own, place = ["exists"], 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, below in action.choices.items():
                yield from of_command(below, f"{name} {word}")
            continue
        if action.help == argparse.SUPPRESS:
            continue
        words = action.option_strings or [f"ARGUMENT{(place := place + 1)}"]
        facts = ["is a switch" if action.nargs == 0 else "takes a value"]
        if action.nargs in ("*", "+", "...") or isinstance(action, argparse._AppendAction | argparse._CountAction):
            facts.append("repeats")
        if action.choices:
            facts += ["needs a listed value", *action.choices]
        yield from ((f"{name} {word}", facts) for word in words)
        if action.required and action.nargs not in ("*", "..."):
            own.append(f"needs {max(words, key=len)}")
    yield name, own


def of_environment():
    for path in Path(kubette.__file__).parent.rglob("*.py"):
        if "os.environ" in (source := path.read_text()):
            tree = ast.parse(source)
            named = {ast.unparse(each.targets[0]): each.value for each in tree.body if isinstance(each, ast.Assign)}
            for call in ast.walk(tree):
                if isinstance(call, ast.Call) and ast.unparse(call.func) in ("os.environ.get", "os.environ.pop"):
                    name = named.get(ast.unparse(call.args[0]), call.args[0])
                    if isinstance(name, ast.Constant) and name.value != "SSL_CERT_FILE":  # That is OpenSSL's.
                        yield f"${name.value}", ["is read"]
    yield "environment of a test or of `kubette run`", sorted(environment_for(Path(), {}))


def of_http(cluster):
    client = Rest(cluster.kubeconfig)
    for path in client.call("GET", "/")["paths"]:
        yield f"GET {path}", ["exists"]
        if path == "/api/v1" or (path.startswith("/apis/") and path.count("/") == 3):
            for each in client.call("GET", path)["resources"]:
                scope = "namespaced" if each["namespaced"] else "cluster-wide"
                aliases = [f"is also {alias}" for alias in each.get("shortNames", ())]
                yield f"{path}/{each['name']}", [each["kind"], scope, *sorted(each["verbs"]), *aliases]


def surface():
    with kubette.testing.Cluster() as cluster:
        parts = of_python(cluster), of_pytest(), of_command(build_parser()), of_environment(), of_http(cluster)
        return {subject: facts for part in parts for subject, facts in sorted(part)}


def recorded():
    lines = (line.partition("  ") for line in LISTING.read_text().splitlines())
    return {subject: facts.split(" | ") for subject, _, facts in lines}


def breaches(before, now):
    found = [f"{subject} is gone" for subject in before if subject not in now]
    for subject in filter(now.__contains__, before):
        old, new = before[subject], now[subject]
        found += [f"{subject} has lost `{fact}`" for fact in old if fact not in new and not fact.startswith("needs ")]
        found += [f"{subject} now {fact}" for fact in new if fact not in old and fact.startswith("needs ")]
    return found


if __name__ == "__main__":
    if broken := breaches(recorded(), present := surface()):
        sys.exit("\n".join(["Programs would break, so the listing stays as it is:", *broken]))
    LISTING.write_text("".join(f"{subject}  {' | '.join(facts)}\n" for subject, facts in present.items()))
