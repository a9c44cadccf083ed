"""Recognising a picture inside the value of an allowed tag."""

import re

_PICTURE = re.compile(
    # A JPEG's first segment with a likely length: the marker alone also occurs in tone curves.
    rb"\xff\xd8\xff(?:\xe0\x00\x10|\xe1..(?:Exif|http)|\xdb\x00[\x43\x84\xc5]|\xc4[\x00\x01]"
    rb"|\xc0\x00[\x0b\x11]|\xee\x00\x0e|[\xe2\xfe]\x00)"
    rb"|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|ftyp(?:hei|avi|mif1|mp4|iso|qt  )"
    # The same in base64. `_ENCODED` matches any long run of base64 or hexadecimal.
    rb"|/9j/[A-Za-z0-9+/]{12}|iVBORw0KGgo|R0lGOD[dl]h|data:image/",
    re.DOTALL,
)
_ENCODED = re.compile(rb"[A-Za-z0-9+/=]{200}")
_BREAKS = re.compile(rb"[\r\n\0]")

#: No caption or setting is longer, and few pictures are shorter.
MAX_VALUE_BYTES = 4096


def holds_picture(value: bytes) -> bool:
    """Whether some bytes contain the start of a picture or video file."""
    return _PICTURE.search(value) is not None


def is_harmless(value: bytes) -> bool:
    """Whether a tag's value is short, and neither a picture nor encoded data that might be one."""
    if len(value.rstrip(b"\0 ")) > MAX_VALUE_BYTES or holds_picture(value):
        return False
    runs = _ENCODED.findall(_BREAKS.sub(b"", value))
    return not any(len(set(run)) > 10 for run in runs)
