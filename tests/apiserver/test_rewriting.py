import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubette.apiserver.forwarding import MOST_PAGE_BYTES, _decoded
from kubette.apiserver.rewriting import Links

LINKS = Links("10.0.0.5:80", "/p")


@pytest.mark.parametrize(
    ("page", "rewritten"),
    [
        (b"<A HREF = '/a?b=1&amp;c'>\xe9", b"<A HREF = '/p/a?b=1&amp;c'>\xe9"),
        (b'<form title="a>b" action=/go>', b'<form title="a>b" action=/p/go>'),
        (b'<img alt=it\'s src="http://10.0.0.5:80/a">', b'<img alt=it\'s src="/p/a">'),
        (
            b'<script src="/a">"<a href=/b>"</script><a href=/c>',
            b'<script src="/p/a">"<a href=/b>"</script><a href=/p/c>',
        ),
        (b'<a href="/p/a"><a href="http://10.0.0.5:8080/a"><a href><div href="/a"><!-- <a href="/a"> -->', None),
    ],
)
def test_only_links_to_the_servers_own_root_change(page, rewritten):
    assert LINKS.rewrite_page(page) == (rewritten or page)


@given(st.lists(st.sampled_from([b"<a ", b"href=", b'"', b"'", b"/x", b">", b" ", b"<!--", b"-->", b"<script>"])))
def test_nothing_but_the_prefix_is_ever_added(pieces):
    page = b"".join(pieces)
    assert LINKS.rewrite_page(page).replace(b"/p/", b"/") == page


def test_a_compressed_page_is_opened_only_if_it_is_whole_and_small():
    assert _decoded(gzip.compress(b"page"), "gzip") == b"page"
    for body in (gzip.compress(b"page")[:-2], gzip.compress(bytes(MOST_PAGE_BYTES + 1), 1), b"no gzip"):
        assert _decoded(body, "gzip") is None
