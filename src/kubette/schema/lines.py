"""Finds the line of a field in a YAML file, for an error to name."""

from collections.abc import Iterator, Mapping

import yaml


def field_lines(body: bytes) -> list[dict[str, int]]:
    """For each document that is not empty, where its fields start, by their dotted paths.

    It expands aliases, so the body must have passed `parse_yaml_documents`.
    """
    roots = (root for root in yaml.compose_all(body, yaml.CSafeLoader) if not root.tag.endswith(":null"))
    return [{"": root.start_mark.line + 1, **dict(_walk(root, ""))} for root in roots]


def _walk(node: yaml.Node, path: str) -> Iterator[tuple[str, int]]:
    if isinstance(node, yaml.MappingNode):
        members = [(f"{path}.{key.value}", key, value) for key, value in node.value]
    else:
        items = node.value if isinstance(node, yaml.SequenceNode) else ()
        members = [(f"{path}.{index}", item, item) for index, item in enumerate(items)]
    for inner, start, value in members:
        yield inner, start.start_mark.line + 1
        yield from _walk(value, inner)


def line_of(path: str, lines: Mapping[str, int]) -> int:
    """A missing field is put down to the nearest one above it."""
    dotted = "." + path.replace("[", ".").replace("]", "").lstrip(".")
    while dotted and dotted not in lines:
        dotted = dotted.rpartition(".")[0]
    return lines.get(dotted, 1)
