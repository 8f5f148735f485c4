"""Makes the links of a proxied server lead back through the proxy."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LINK_ATTRIBUTES = {
    b"action": b"form",
    b"background": b"body",
    b"cite": b"blockquote del ins q",
    b"classid": b"object",
    b"codebase": b"applet object",
    b"data": b"object",
    b"formaction": b"button input",
    b"href": b"a area base link",
    b"icon": b"command",
    b"longdesc": b"frame iframe img",
    b"manifest": b"html",
    b"poster": b"video",
    b"profile": b"head",
    b"src": b"audio embed frame iframe img input script source video",
    b"usemap": b"img input object",
}
_HOLDING_NO_TAGS = (b"script", b"style", b"textarea", b"title")
# Neither ever backtracks, and what is left open runs to the end, so the cost is linear.
_TAG = rb"""(?s)<!--.*?(?:-->|\Z)|<([a-zA-Z][^\s/>]*+)((?:=\s*+"[^"]*+"?|=\s*+'[^']*+'?|[^>])*+)"""
_ATTRIBUTE = rb"""([^\s/=]++)(?:\s*+=\s*+(?:"([^"]*+)|'([^']*+)|(\S*+)))?"""


class Links(NamedTuple):
    host: str
    """What the server takes for its own name."""
    prefix: str
    """The path at which the caller sees the server's root."""

    def rewrite(self, url: str) -> str:
        """Relative links, and those to other servers, stay as they are."""
        path = re.sub(rf"(?i)^(?:https?:)?//{re.escape(self.host)}(?=/)", "", url)
        if not path.startswith("/") or path.startswith("//"):
            return url
        return path if path.startswith(self.prefix) else self.prefix + path

    def rewrite_page(self, page: bytes) -> bytes:
        """Every other byte stays, so the page's encoding does not matter."""
        pieces: list[bytes] = []
        done = 0
        for start, end in _links_in(page):
            pieces += page[done:start], self.rewrite(page[start:end].decode("latin-1")).encode("latin-1")
            done = end
        return b"".join([*pieces, page[done:]])


def _links_in(page: bytes) -> Iterator[tuple[int, int]]:
    tags, attributes, position = re.compile(_TAG), re.compile(_ATTRIBUTE), 0
    while tag := tags.search(page, position):
        name, position = (tag[1] or b"").lower(), tag.end()
        for attribute in attributes.finditer(page, *tag.span(2)) if name else ():
            if (value := attribute.lastindex or 1) > 1 and _is_link(name, attribute[1].lower()):
                yield attribute.span(value)
        if name in _HOLDING_NO_TAGS:
            closing = re.compile(b"(?i)</" + name).search(page, position)
            position = closing.end() if closing else len(page)


def _is_link(tag: bytes, attribute: bytes) -> bool:
    return tag in _LINK_ATTRIBUTES.get(attribute, b"").split()
