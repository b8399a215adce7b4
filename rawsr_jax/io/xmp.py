"""XMP: the descriptive properties that a result keeps, and its stamp."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rawsr_jax.errors import InputError

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_OURS = "urn:rawsr-jax:1/"
# An editor's development settings are left out: they were made for the source, and would be applied again.
_KEPT = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
}
_STALE = {
    "format",
    "Thumbnails",
    "PixelXDimension",
    "PixelYDimension",
    "ColorSpace",
    "ICCProfile",
    "SidecarForExtension",
}
for _prefix, _uri in {**_KEPT, "x": "adobe:ns:meta/", "rdf": _RDF, "rawsr": _OURS}.items():
    ElementTree.register_namespace(_prefix, _uri)


def read_sidecar(path: Path) -> tuple[Element, ...]:
    """The kept properties of an XMP file."""
    data = path.read_bytes()
    try:
        return _properties(data) if data.strip() else ()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"its sidecar {path.name} is not valid XML ({error}); mend or move it") from None


def read_embedded(packet: object) -> tuple[Element, ...]:
    """The kept properties of a packet from inside an image; none if it is missing or damaged."""
    with contextlib.suppress(ElementTree.ParseError, LookupError, ValueError):
        if isinstance(packet, bytes):
            return _properties(packet.rstrip(b"\0"))
    return ()


def write_packet(properties: Sequence[Element], stamp: str) -> bytes:
    """An XMP packet with those properties, and the hash of the result's source and settings."""
    root = Element("{adobe:ns:meta/}xmpmeta")
    attributes = {f"{{{_RDF}}}about": "", f"{{{_OURS}}}Stamp": stamp}
    ElementTree.SubElement(ElementTree.SubElement(root, f"{{{_RDF}}}RDF"), f"{{{_RDF}}}Description", attributes).extend(
        properties
    )
    body = ElementTree.tostring(root, "unicode")
    return f'<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{body}<?xpacket end="w"?>'.encode()


def stamp_in(packet: bytes) -> str | None:
    """The stamp in a packet, also after another program has rewritten it."""
    found = re.search(rb"rawsr:Stamp\W+([0-9a-f]+)", packet)
    return found[1].decode() if found else None


def _properties(packet: bytes) -> tuple[Element, ...]:
    found = []
    for rdf in ElementTree.fromstring(packet.lstrip()).iter(f"{{{_RDF}}}RDF"):
        for description in rdf:
            for name, value in description.attrib.items():
                found.append(Element(name))
                found[-1].text = value
            found += description
    names = (element.tag[1:].partition("}") for element in found)
    return tuple(
        element for element, (uri, _, name) in zip(found, names) if uri in _KEPT.values() and name not in _STALE
    )
