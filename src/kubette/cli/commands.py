"""Every command. Help, completion and the parser are all made from this table."""

from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kubette.cli import flags


class Command(NamedTuple):
    purpose: str
    place: str
    """Its module in this package, and its function. Only that of the chosen command is imported."""
    add_flags: Callable[[ArgumentParser], None]
    examples: tuple[str, ...]
    """Each comes after the command's own name."""


class Group(NamedTuple):
    purpose: str
    commands: "Mapping[str, Command | Group]"


_IMAGE = {
    "load": Command(
        "load images from an archive that docker save or an OCI tool wrote",
        "image:load",
        flags.image_load,
        ("app.tar",),
    ),
    "list": Command("show the images that are here", "image:show", flags.data_dir, ("",)),
    "pull": Command("fetch images from their registries", "image:pull", flags.image_pull, ("nginx:1.27 redis",)),
    "rm": Command("remove images that no pod uses", "image:remove", flags.image_names, ("nginx:1.27",)),
}
_TOKEN = {
    "create": Command(
        "print a new token, with which nodes can join",
        "token:create",
        flags.token_create,
        ("--print-join-command", "--ttl 1h --description 'rack 4'"),
    ),
    "list": Command("show the tokens, without their secrets", "token:list_tokens", flags.client, ("",)),
    "delete": Command(
        "delete tokens; the nodes that joined with them stay", "token:delete", flags.token_delete, ("k3x9qa",)
    ),
}
_SNAPSHOT = {
    "save": Command("write all objects to a file", "snapshot:save", flags.snapshot, ("cluster.json",)),
    "restore": Command(
        "put a stopped cluster back",
        "snapshot:restore",
        flags.snapshot,
        ("cluster.json", "cluster.json --store etcd://10.0.0.1 --secret-file secret  # move it to etcd"),
    ),
}
KUBETTE = Group(
    "Kubernetes in Python",
    {
        "up": Command(
            "run a cluster",
            "up:up",
            flags.up,
            (
                "--detach",
                "--runtime simulated --nodes 50  # pods that only seem to run",
                "--data-dir ./second --port 0  # beside another cluster",
                "--kubeconfig ~/.kube/config  # add a context to your own",
            ),
        ),
        "status": Command(
            "show a cluster's components, nodes and store", "status:status", flags.status, ("", "-o json")
        ),
        "down": Command(
            "stop a running cluster, and keep its state", "down:down", flags.data_dir, ("", "--data-dir ./second")
        ),
        "doctor": Command(
            "check that real containers can run, and say what to mend", "doctor:doctor", flags.doctor, ("",)
        ),
        "reset": Command(
            "remove what a crash left of the nodes, or all data",
            "reset:reset",
            flags.reset,
            ("", "--delete-data  # the next `up` starts an empty cluster"),
        ),
        "run": Command(
            "run a command against a throw-away cluster, and return its exit code",
            "run:run",
            flags.run,
            ("-- kubectl get nodes", "--nodes 3 -f crds/ -- go test ./..."),
        ),
        "apply": Command(
            "create or update objects", "objects:apply", flags.apply, ("-f web.yaml", "-f deploy/ -n shop")
        ),
        "get": Command(
            "show objects", "objects:get", flags.get, ("pods -l app=web", "deployment/web -o yaml", "events -A")
        ),
        "logs": Command("show a container's log", "logs:logs", flags.logs, ("web-0 -f", "web-0 -c init --previous")),
        "delete": Command("delete objects", "objects:delete", flags.delete, ("deployment/web", "-f web.yaml")),
        "history": Command(
            "show who changed which field of an object, and when", "history:history", flags.history, ("deployment/web",)
        ),
        "image": Group("manage container images", _IMAGE),
        "snapshot": Group("save or restore all objects", _SNAPSHOT),
        "token": Group("manage the tokens with which nodes join", _TOKEN),
        "join": Command(
            "run a node of a cluster on another machine",
            "join:join",
            flags.join,
            ("--server 10.0.0.1 --token-file token --detach", "# again, once it has joined"),
        ),
        "completion": Command(
            "print the script that lets a shell complete kubette's commands",
            "completion:print_script",
            flags.completion,
            (
                "bash >> ~/.bashrc",
                "zsh >> ~/.zshrc  # after compinit",
                "fish > ~/.config/fish/completions/kubette.fish",
            ),
        ),
    },
)


def follow(words: list[str]) -> tuple[list[str], Command | Group]:
    """The first words, as far as they name a command or a group of them, and what they name."""
    names: list[str] = []
    found: Command | Group = KUBETTE
    for word in words:
        if not (isinstance(found, Group) and word in found.commands):
            break
        names.append(word)
        found = found.commands[word]
    return names, found
