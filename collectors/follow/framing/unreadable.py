"""Tells from its first bytes that a file is no text that we can read, and says what it is."""

import re

HEAD_BYTES = 4096
SQLITE_MAGIC = b"SQLite format 3\0"
SQLITE = "a SQLite database of no program that cachetop knows"
UTF16 = "the text is UTF-16; save it as UTF-8"
BINARY = "binary data, not a text log"

_UNPACK = "unpack it, and name the folder"
_KINDS = {
    rb"\xff\xfe|\xfe\xff": UTF16,
    re.escape(SQLITE_MAGIC): SQLITE,
    rb"PK\x03\x04.{26}(?:\[Content_Types\]|_rels/|xl/|docProps/|mimetype)": "an office document; save it as CSV",
    rb"PK(?:\x03\x04|\x05\x06)": f"a zip archive; {_UNPACK}",
    rb".{257}ustar(?:\x00|  \x00)": f"a tar archive; {_UNPACK}",
    rb"7z\xbc\xaf\x27\x1c": f"a 7z archive; {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR archive; {_UNPACK}",
    rb"\x04\x22\x4d\x18": "compressed with lz4; pipe `lz4 -dc FILE` into `cachetop -`",
    rb"\x1f\x9d": "compressed with compress; pipe `zcat FILE` into `cachetop -`",
    rb"PAR1\x15": "a Parquet file; export its rows as JSON lines",
    rb"LPKSHHRH": "a binary journal; pipe `journalctl -o json --all --file FILE` into `cachetop -`",
    rb"%PDF-\d": "a PDF document, not a text log",
}
_HEADINGS = (
    (re.compile(r"(?:http_)?interactions:\s*$"), 'a YAML cassette is not decoded: record it with serializer="json"'),
    (
        re.compile(r"(?=(?:[^,;\t:=]*[,;\t]){2})[^:=]*tokens?(?![a-z])[^:=]*$", re.IGNORECASE),
        "a table of token counts is read only as Cursor exports it: save the rows as JSON lines",
    ),
)
# A long run of zeros is only the hole that a crash or copytruncate leaves in a log.
_STRAY_ZEROS = re.compile(rb"[^\0]\0{1,15}[^\0]")
_FEWEST_BYTES, _FEWEST_ZEROS = 128, 4
_JSON_MEMBER = re.compile(rb'\{\s*\\?"[\w@.-]+\\?"\s*:')


def refusal_of_heading(line: str) -> str | None:
    """Why a text that opens with this line is not read, where the line shows its kind."""
    return next((reason for start, reason in _HEADINGS if start.match(line[:HEAD_BYTES])), None)


def refusal_of(head: bytes) -> str | None:
    """Why content that begins with these bytes is not read, or None if it may be a log."""
    if reason := next((reason for magic, reason in _KINDS.items() if re.match(magic, head, re.DOTALL)), None):
        return reason
    if len(head) < _FEWEST_BYTES or b"\0" not in head:
        return None
    if len(_STRAY_ZEROS.findall(head)) < _FEWEST_ZEROS or _JSON_MEMBER.search(head):
        return None
    is_utf16 = any(head[start:200:2].count(0) >= 0.9 * len(head[start:200:2]) for start in (0, 1))
    return UTF16 if is_utf16 and b"\0\0" not in head[:200] else BINARY
