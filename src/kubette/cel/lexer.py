"""Source text to tokens."""

import re
from typing import Any, NamedTuple

from kubette.cel.errors import CompileError

_TOKEN = r"""(?sx)
    (?P<space>[ \t\r\n\f]+|//[^\n]*)
  | (?P<raw>[bB]?[rR](?:\"\"\".*?\"\"\"|'''.*?'''|"[^"\r\n]*"|'[^'\r\n]*'))
  | (?P<quoted>[bB]?(?:\"\"\"(?:\\.|[^\\])*?\"\"\"|'''(?:\\.|[^\\])*?'''
                     |"(?:\\.|[^"\\\r\n])*"|'(?:\\.|[^'\\\r\n])*'))
  | (?P<double>[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?|[0-9]+[eE][+-]?[0-9]+)
  | (?P<uint>(?:0x[0-9a-fA-F]+|[0-9]+)[uU])
  | (?P<int>0x[0-9a-fA-F]+|[0-9]+)
  | (?P<name>[A-Za-z_][A-Za-z0-9_]*)
  | (?P<symbol>&&|\|\||[=!<>]=|[-+*/%!<>?:.,()\[\]{}])
"""
_ESCAPE = r"(?s)(\\(?:[xX][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|.))"
_ESCAPED = dict(zip("abfnrtv\\'\"`?", "\a\b\f\n\r\t\v\\'\"`?", strict=True))
_CONSTANTS = {"true": True, "false": False, "null": None}


class Token(NamedTuple):
    #: int, uint, double, constant, name, end, or the symbol itself.
    kind: str
    text: str
    offset: int
    value: Any = None


def tokenize(source: str) -> list[Token]:
    tokens, offset, pattern = [], 0, re.compile(_TOKEN)
    while offset < len(source):
        if not (found := pattern.match(source, offset)):
            rest = source[offset:].partition("\n")[0]
            shown = rest if rest[0] in "'\"" else rest[: 2 if rest[0] in "=&|" else 1]
            raise CompileError.at(source, offset, f"Syntax error: token recognition error at: '{shown}'")
        kind, text = str(found.lastgroup), found[0]
        if kind in ("raw", "quoted"):
            try:
                tokens.append(Token("constant", text, offset, _unquote(text, raw=kind == "raw")))
            except ValueError as error:
                raise CompileError.at(source, offset, f"Syntax error: {error}") from None
        elif text in _CONSTANTS:
            tokens.append(Token("constant", text, offset, _CONSTANTS[text]))
        elif kind != "space":
            tokens.append(Token(text if kind == "symbol" or text == "in" else kind, text, offset))
        offset = found.end()
    return [*tokens, Token("end", "<EOF>", offset)]


def _unquote(text: str, *, raw: bool) -> str | bytes:
    is_bytes = text[0] in "bB"
    text = text.lstrip("bBrR")
    quotes = 3 if text.startswith(text[0] * 3) else 1
    body = text[quotes:-quotes].replace("\r\n", "\n").replace("\r", "\n")
    pieces = [body] if raw else re.split(_ESCAPE, body)
    data = b"".join(_unescape(piece, is_bytes) if index % 2 else piece.encode() for index, piece in enumerate(pieces))
    return data if is_bytes else data.decode()


def _unescape(escape: str, is_bytes: bool) -> bytes:
    letter = escape[1]
    if letter in _ESCAPED:
        return _ESCAPED[letter].encode()
    if len(escape) == 2 or (is_bytes and letter in "uU"):
        raise ValueError(f"invalid escape sequence '{escape}'")
    code = int(escape[1:], 8) if letter.isdigit() else int(escape[2:], 16)
    if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF:
        raise ValueError("invalid unicode code point")
    return bytes([code]) if is_bytes else chr(code).encode()
