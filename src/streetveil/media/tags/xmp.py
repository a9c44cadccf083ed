"""XMP, kept property by property."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, ParseError
from xml.sax.saxutils import escape, quoteattr

from defusedxml import ElementTree

from streetveil.media.limits import MAX_METADATA_BYTES
from streetveil.media.tags.embedded import is_harmless

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_SYNTAX = {_RDF: "rdf", "http://www.w3.org/XML/1998/namespace": "xml"}
_ANY = ".*"
# Each namespace's usual prefix, and the properties of it that may stay. Keywords and people are
# absent, since photo managers put the names of recognised faces there.
_KEPT = {
    "http://ns.google.com/photos/1.0/panorama/": ("GPano", _ANY),
    "http://ns.adobe.com/exif/1.0/": ("exif", "(?!MakerNote|NativeDigest|RelatedSound).*"),
    "http://cipa.jp/exif/1.0/": ("exifEX", _ANY),
    "http://ns.adobe.com/exif/1.0/aux/": ("aux", _ANY),
    "http://ns.adobe.com/tiff/1.0/": ("tiff", "(?!NativeDigest).*"),
    "http://purl.org/dc/elements/1.1/": (
        "dc",
        "creator|rights|title|description|date|format|identifier|publisher|source",
    ),
    "http://ns.adobe.com/xap/1.0/": ("xmp", ".*Date|CreatorTool|Rating|Label"),
    "http://ns.adobe.com/xap/1.0/rights/": ("xmpRights", _ANY),
    "http://creativecommons.org/ns#": ("cc", _ANY),
    "http://ns.adobe.com/photoshop/1.0/": (
        "photoshop",
        "DateCreated|Headline|Credit|Source|City|State|Country|ColorMode|ICCProfile|AuthorsPosition",
    ),
    "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/": (
        "Iptc4xmpCore",
        "CreatorContactInfo|Ci.*|Location|CountryCode",
    ),
    "http://iptc.org/std/Iptc4xmpExt/2008-02-29/": (
        "Iptc4xmpExt",
        "Location.*|City|Country.*|ProvinceState|Sublocation|WorldRegion",
    ),
    "http://ns.useplus.org/ldf/xmp/1.0/": (
        "plus",
        "(Copyright|Licensor|ImageCreator|ImageSupplier).*",
    ),
    "http://ns.microsoft.com/photo/1.0/": ("MicrosoftPhoto", "Lens.*|Camera.*|Date.*"),
    "http://www.dji.com/drone-dji/1.0/": ("drone-dji", _ANY),
    "http://pix4d.com/camera/1.0/": ("Camera", _ANY),
    "http://pix4d.com/camera/1.0": ("Pix4D", _ANY),
}
_DISPLAY = re.compile(r"GPano:(ProjectionType|UsePanoramaViewer|Cropped|FullPano|Pose[PR]|Initial)")
_MAX_DEPTH = 8


@dataclass(frozen=True)
class Property:
    """A prefixed name, the whole element as XML, and its text if it is a simple value."""

    name: str
    xml: str
    text: str


@dataclass(frozen=True)
class Xmp:
    """The allowed properties of the main picture."""

    properties: tuple[Property, ...] = ()

    def text(self, name: str) -> str:
        """A simple property's value; empty if it is absent."""
        return next((one.text for one in self.properties if one.name == name), "")

    def for_display(self) -> "Xmp":
        """Only the panorama's shape and horizon."""
        return Xmp(tuple(one for one in self.properties if _DISPLAY.match(one.name)))

    def without(self, *names: str) -> "Xmp":
        """All but some properties."""
        return Xmp(tuple(one for one in self.properties if one.name not in names))

    def to_bytes(self) -> bytes:
        """A packet with nothing else in it, or no bytes if there are no properties."""
        if not self.properties:
            return b""
        body = "".join(one.xml for one in self.properties)
        spaces = "".join(
            f' xmlns:{prefix}="{space}"'
            for space, (prefix, _) in _KEPT.items()
            if f"{prefix}:" in body
        )
        return (
            '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
            f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF}">'
            f'<rdf:Description rdf:about=""{spaces}>{body}</rdf:Description>'
            '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
        ).encode()


class _NotAllowedError(Exception):
    pass


def read_xmp(data: bytes, removed: list[str]) -> Xmp:
    """Read a packet, noting in `removed` whatever is not kept."""
    if not data:
        return Xmp()
    try:
        # Writers pad a packet with anything at all.
        packet = data[data.index(b"<") : data.rindex(b">") + 1][:MAX_METADATA_BYTES]
        root = ElementTree.fromstring(packet)
    except (ParseError, ValueError, LookupError):
        removed.append("damaged XMP")
        return Xmp()
    kept = {}
    for element in _properties(root):
        try:
            name, xml = _prefixed(element.tag), _serialised(element, 0)
            if name.startswith(("rdf:", "xml:")) or not is_harmless(xml.encode()):
                raise _NotAllowedError
            kept[name] = Property(name, xml, (element.text or "").strip())
        except _NotAllowedError:
            removed.append(f"XMP {element.tag.rpartition('}')[2][:60]}")
    return Xmp(tuple(kept.values()))


def _properties(root: Element) -> Iterator[Element]:
    """Each property as an element, even if it was written as an attribute."""
    top = next(root.iter(f"{{{_RDF}}}RDF"), None)
    for description in top if top is not None else ():
        for name, value in description.attrib.items():
            if name.rpartition("}")[2] != "about":
                element = Element(name)
                element.text = value
                yield element
        yield from description


def _prefixed(tag: str) -> str:
    space, _, local = tag.removeprefix("{").rpartition("}")
    if space in _SYNTAX:
        return f"{_SYNTAX[space]}:{local}"
    if space not in _KEPT or not re.fullmatch(_KEPT[space][1], local):
        raise _NotAllowedError
    return f"{_KEPT[space][0]}:{local}"


def _serialised(element: Element, depth: int) -> str:
    if depth > _MAX_DEPTH:
        raise _NotAllowedError
    name = _prefixed(element.tag)
    attributes = "".join(f" {_prefixed(key)}={quoteattr(value)}" for key, value in element.items())
    children = "".join(_serialised(child, depth + 1) for child in element)
    text = escape(element.text or "", {"\r": "&#13;"})
    return f"<{name}{attributes}>{children or text}</{name}>"
