"""Tells an encoded document from an ID, by what it decodes to.

A payload in base64 fits the ID rule, and would carry all its fields to Airflow. A random ID decodes
to noise, and an opaque ID to one word such as `Order:42`. Both of those pass.
"""

import binascii
import json
import re
import zlib
from base64 import b32decode
from codecs import BOM_UTF8
from contextlib import suppress
from urllib.parse import unquote_to_bytes

from dagbell.core.reasons import Reject, RejectError

_MAX_LAYERS = 4
# This is enough to see what a stream holds, and a decompression bomb gets no further.
_MAX_INFLATED_BYTES = 2048
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_BARE_DEFLATE = -zlib.MAX_WBITS
_GZIP_OR_ZLIB_STARTS = b"\x1f\x18\x28\x38\x48\x58\x68\x78"
# The functions have no library for Zstandard, bzip2, xz, LZ4, Snappy or zip, so their marks decide.
_OTHER_COMPRESSION = (
    b"\x28\xb5\x2f\xfd",
    *(b"BZh%d1AY" % level for level in range(1, 10)),
    b"\xfd7zXZ",
    b"\x04\x22\x4d\x18",
    b"\xff\x06\x00\x00sNaPpY",
    b"\x82SNAPPY",
    b"PK\x03\x04",
)

# Most IDs have none of these signs of an encoding, and are never decoded.
_MAY_BE_ENCODED = re.compile(r"[A-Z%={<]|[a-z0-9]{14}")
_MAY_BE_ENCODED_IN_CAPITALS = re.compile(r"[%={<\s]|[A-Z0-9]{14}")
# Short words decode to JSON by chance, as e30 does to {}. Padding shows that it was no chance.
_WORD = re.compile(r"[\w+/-]{8,}|[\w+/-]{3,7}(?==+$)", re.ASCII)
_LABEL = re.compile(r"(?:0x|[A-Za-z0-9]{1,32}[_/-])(?=.{8})")
_MAX_LABELS = 6
_LONG_RUN = re.compile(r"[A-Za-z0-9]{8}")
_URL = "URL encoding"
_PERCENT_ESCAPE = r"%[0-9a-fA-F]{2}"
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_HEX = re.compile(r"[0-9a-fA-F]+")
_BASE32 = r"[A-Za-z2-7]+"
_MIN_LETTERS = 12

_PADDING = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"
# A document starts with one of these, unless it is plain text or a longer stream of deflate.
_FIRST_BYTES = frozenset(
    _PADDING
    + b'{["<'
    + _GZIP_OR_ZLIB_STARTS
    + bytes(mark[0] for mark in _OTHER_COMPRESSION)
    + b"\x01\x63\x7b\xfb\x53\xe3\xab\xaa\x8b\x8a\xb3\xb2"  # Those characters, in bare deflate
)
_DEFLATE_BLOCKS = (3, 4, 5)
_MIN_DEFLATE_BYTES = 20
# Patterns that few IDs reach are compiled on first use, which keeps them out of a cold start.
_OPENS_DOCUMENT = (
    # JSON, even if it is cut short, or has a schema registry's few bytes before it.
    rb""".{0,8}?[\s\["]*\{(?:\s|\\[nrt])*\\*["'][\w$@. -]{2,}\\*["']\s*:"""
    rb'|\{".*\}\s*\{"'  # JSON Lines
    rb"|<\?xml|<([\w:]+)[ >].*(?:</\1|\"\s*/)>"
    rb"|\w{2,}=[\w%.@+-]*&\w{2,}="  # A form
)
_COMMON = b'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789 \n_@.-:,"{}=&/<>'
_COMMON_OR_ZERO = _COMMON + b"\0"
_PLAIN_TEXT = rb"[\s!-~]+"
_BETWEEN_FIELDS = rb"[^\w.:/=+#@~|%?$-]+"
_MIN_FIELDS = 3
# Bytes score one for each common character, and lose more for each other. Fewer than one random ID
# in 100 million reaches the score of a document.
_PENALTY = 2.5
_SCORE_OF_TEXT = 7
_SCORE_OF_DOCUMENT = 16


def texts_encoded_in(text: str, layers: int = 0) -> list[str]:
    """The readable texts that this one decodes to. Raises `RejectError` if one is a document.

    The caller bounds the text's length.
    """
    signs = _MAY_BE_ENCODED_IN_CAPITALS if text.isupper() else _MAY_BE_ENCODED
    if not signs.search(text):
        return []
    if text.lstrip(' ["')[:1] in {"{", "<"} and _is_structured(text.encode(errors="replace")):
        raise RejectError(Reject.ENCODED_DOCUMENT, "the ID is JSON or XML")
    texts = []
    # Each label is one more decoding. Short words, as in Order_Item_1001, are spared that, and so
    # are inner layers, where the work would multiply.
    max_labels = _MAX_LABELS if not layers and _LONG_RUN.search(text) else 1
    for encoding, data in _decodings(text, max_labels):
        if _is_compressed(data):
            raise RejectError(Reject.ENCODED_DOCUMENT, f"the ID is compressed data in {encoding}")
        plain = _in_utf8(data)
        score = len(plain) - _PENALTY * len(plain.translate(None, _COMMON))
        if _is_structured(plain) or (score >= _SCORE_OF_DOCUMENT and _has_fields(plain, encoding)):
            raise RejectError(Reject.ENCODED_DOCUMENT, f"the ID is a document in {encoding}")
        if score >= _SCORE_OF_TEXT or (plain.isascii() and plain.endswith(b"=")):
            if layers == _MAX_LAYERS:
                raise RejectError(Reject.ENCODED_DOCUMENT, "the ID is encoded many times over")
            inner = plain.decode("ascii", errors="replace")
            texts += [inner, *texts_encoded_in(inner, layers + 1)]
    return texts


def is_document(text: str) -> bool:
    try:
        texts_encoded_in(text)
    except RejectError:
        return True
    return False


def _decodings(text: str, max_labels: int) -> list[tuple[str, bytes]]:
    if "%" in text and re.search(_PERCENT_ESCAPE, text):
        # A form writes its spaces as plus signs, while base64 needs its own.
        spellings = dict.fromkeys([text, text.replace("+", " ")])
        return [(_URL, unquote_to_bytes(each.encode(errors="replace"))) for each in spellings]
    words = _WORD.findall(text)
    if len(lines := text.split()) > 1:  # Encoders wrap long lines.
        words += _WORD.findall("".join(lines))
    found = []
    for word in words:
        for letters in _without_labels(word, max_labels):
            # Base64 of more than a few bytes has both cases, and the other encodings have one.
            has_one_case = letters.islower() or letters.isupper() or letters.isdigit()
            if not has_one_case or text[-1] == "=":
                found.append(("base64", _from_base64(letters)))
            if has_one_case and len(letters) >= _MIN_LETTERS:
                if _HEX.fullmatch(letters) and not letters.isdigit():
                    found.append(("hexadecimal", bytes.fromhex(letters[: len(letters) // 2 * 2])))
                elif re.fullmatch(_BASE32, letters):
                    found.append(("base32", _from_base32(letters)))
    return [(encoding, data) for encoding, data in found if not _is_noise(data)]


def _without_labels(word: str, max_labels: int) -> list[str]:
    """The word, and what follows each label at its start, such as msg_ or orders/2026/."""
    rests = [word]
    while len(rests) <= max_labels and (label := _LABEL.match(rests[-1])):
        rests.append(rests[-1][label.end() :])
    return rests


def _is_noise(data: bytes) -> bool:
    """A quick test that spares most random IDs the slower ones."""
    if data and data[0] in _FIRST_BYTES:
        return False
    may_be_deflate = len(data) >= _MIN_DEFLATE_BYTES and data[0] % 8 in _DEFLATE_BLOCKS
    odd = len(data.translate(None, _COMMON_OR_ZERO))
    return _PENALTY * odd >= len(data) and not may_be_deflate


def _from_base32(letters: str) -> bytes:
    whole = b32decode(letters + "A" * (-len(letters) % 8), casefold=True)
    return whole[: len(letters) * 5 // 8]


def _from_base64(word: str) -> bytes:
    whole = word[:-1] if len(word) % 4 == 1 else word
    return binascii.a2b_base64(whole.encode().translate(_URL_SAFE) + b"==")


def _in_utf8(data: bytes) -> bytes:
    """Text in UTF-16 or UTF-32, which is full of zeros, as UTF-8. Anything else as it is."""
    if data.count(0) >= max(len(data) // 6, 2):
        with suppress(UnicodeError):
            text = data.decode(json.detect_encoding(data)).encode()
            if text[:1].isascii() or text.startswith(BOM_UTF8):
                return text
    return data


def _has_fields(data: bytes, encoding: str) -> bool:
    """Whether it is several values, as CSV, YAML and Avro are. A URL-encoded file name is not."""
    return encoding != _URL and len(re.split(_BETWEEN_FIELDS, data.strip())) >= _MIN_FIELDS


def _is_structured(data: bytes) -> bool:
    data = data.strip(_PADDING)
    if re.match(_OPENS_DOCUMENT, data, re.DOTALL):
        return True
    if data[:1] + data[-1:] not in {b"{}", b"[]", b'""'}:
        return False
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return False
    return not isinstance(value, str) or _is_structured(value.encode(errors="replace"))


def _is_compressed(data: bytes) -> bool:
    if data[:1] in _GZIP_OR_ZLIB_STARTS:
        inflated, rest = _inflate(data, _GZIP_OR_ZLIB)
        if rest is not None or len(inflated) == _MAX_INFLATED_BYTES or _is_structured(inflated):
            return True
    # Bare deflate has no header or checksum, and noise often inflates. Only the content can tell.
    inflated, rest = _inflate(data, _BARE_DEFLATE)
    if rest == b"" and len(data) >= _MIN_DEFLATE_BYTES and re.fullmatch(_PLAIN_TEXT, inflated):
        return True
    return (b":" in inflated and _is_structured(inflated)) or data.startswith(_OTHER_COMPRESSION)


def _inflate(data: bytes, window_bits: int) -> tuple[bytes, bytes | None]:
    """The start of what the stream holds, and the bytes after its end, if it has been reached."""
    stream = zlib.decompressobj(window_bits)
    try:
        inflated = stream.decompress(data, _MAX_INFLATED_BYTES)
    except zlib.error:
        return b"", None
    return inflated, stream.unused_data if stream.eof else None
