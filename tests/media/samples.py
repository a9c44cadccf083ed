"""Small files of every still format, stuffed with every kind of hidden picture."""

import base64
import io
import struct

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from support import encoded, texture

SECRET = encoded(texture(24, 16, seed=9))
ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:GPano="http://ns.google.com/photos/1.0/panorama/"
 GPano:ProjectionType="equirectangular"
 GPano:PoseHeadingDegrees="12.5" xmlns:GImage="http://ns.google.com/photos/1.0/image/"
 GImage:Data="{base64.b64encode(SECRET).decode()}" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:r="http://www.metadataworkinggroup.com/schemas/regions/">
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">© Streets &amp; Co</rdf:li></rdf:Alt></dc:rights>
<dc:subject><rdf:Bag><rdf:li>A Named Person</rdf:li></rdf:Bag></dc:subject>
<dc:description>{base64.b64encode(b"x" + SECRET).decode()}</dc:description>
<xmp:Thumbnails>{base64.b64encode(SECRET).decode()}</xmp:Thumbnails>
<r:Regions rdf:parseType="Resource"><r:Name>A Named Person</r:Name></r:Regions>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def exif(orientation=1):
    tags = Image.Exif()
    tags.update({Base.Make: "Maker", Base.Copyright: "Streets", Base.Orientation: orientation})
    tags.get_ifd(IFD.Exif).update(
        {
            Base.DateTimeOriginal: "2026:03:25 14:30:05",
            Base.LensModel: "Wide",
            Base.MakerNote: b"M" + SECRET,
            Base.UserComment: SECRET,
        }
    )
    tags.get_ifd(IFD.GPSInfo).update({GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (52.0, 22.0, 12.5)})
    tiff = bytearray(tags.tobytes()[6:])
    order = "<" if tiff[:2] == b"II" else ">"
    (count,) = struct.unpack_from(order + "H", tiff, 8)
    struct.pack_into(order + "I", tiff, 10 + 12 * count, len(tiff))
    thumbnail = struct.pack(
        order + "HHHIIHHIII", 2, 513, 4, 1, len(tiff) + 30, 514, 4, 1, len(SECRET), 0
    )
    return b"Exif\0\0" + bytes(tiff) + thumbnail + SECRET


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def jpeg(pixels):
    data = encoded(pixels, exif=exif(), xmp=XMP, icc_profile=ICC)
    iptc = b"\x1c\x02\x74\x00\x08Streets!" + b"\x1c\x02\xca" + len(SECRET).to_bytes(2) + SECRET
    resources = b"".join(
        b"8BIM"
        + number.to_bytes(2)
        + b"\0\0"
        + len(body).to_bytes(4)
        + body
        + b"\0" * (len(body) % 2)
        for number, body in ((0x040C, SECRET), (0x0404, iptc))
    )
    extra = [
        (0xE0, b"JFXX\0\x10" + SECRET),
        (0xED, b"Photoshop 3.0\0" + resources),
        (0xE7, SECRET),
        (0xFE, SECRET),
    ]
    return (
        data[:20]
        + b"".join(segment(*one) for one in extra)
        + data[20:]
        + SECRET
        + b"\0\0\0\x18ftypmp42"
    )


def png(pixels):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=True)
    chunks.add_text("Copyright", "Streets")
    chunks.add_text("Description", base64.b64encode(SECRET).decode(), zip=True)
    chunks.add(b"prVw", SECRET)
    return encoded(pixels, "PNG", exif=exif(), icc_profile=ICC, pnginfo=chunks) + SECRET


def webp(pixels, **options):
    return encoded(pixels, "WEBP", exif=exif(), xmp=XMP, icc_profile=ICC, **options) + SECRET


def tiff(pixels):
    tags = Image.Exif()
    tags.load(exif())
    for directory in (IFD.Exif, IFD.GPSInfo):
        tags[directory] = tags.get_ifd(directory)
    tags.update({Base.XMLPacket: XMP, Base.ImageResources: SECRET})
    return encoded(pixels, "TIFF", exif=tags, icc_profile=ICC) + SECRET


def plain_tiff(samples, **options):
    out = io.BytesIO()
    tifffile.imwrite(out, samples, **options)
    return out.getvalue()


def depths_and_channels():
    """By name: a file, and the samples that it holds."""
    rgba = np.dstack([texture(48, 40), texture(48, 40, 1)[..., 0]])
    deep = rgba.astype(np.uint16) * 256 + rgba[::-1]
    files = {}
    for name, samples in (("8", rgba), ("16", deep)):
        for channels in ([0], [0, 3], [0, 1, 2], [0, 1, 2, 3]):
            part = np.ascontiguousarray(samples[..., channels])
            options = {
                "photometric": "rgb" if len(channels) > 2 else "minisblack",
                "extrasamples": [2] * (3 in channels),
            }
            files[f"{name}-{len(channels)}.png"] = (
                bytes(imagecodecs.png_encode(part.squeeze())),
                part,
            )
            files[f"{name}-{len(channels)}.tif"] = (
                plain_tiff(part.squeeze(), compression="lzw", byteorder=">", **options),
                part,
            )
    colour = deep[..., :3]
    files["planar.tif"] = (
        plain_tiff(colour.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
        colour,
    )
    files["tiled-big.tif"] = (
        plain_tiff(colour, photometric="rgb", tile=(16, 16), bigtiff=True),
        colour,
    )
    files["cmyk.tif"] = (plain_tiff(rgba, photometric="separated"), rgba)
    files["alpha.webp"] = (encoded(rgba, "WEBP", lossless=True, exact=True), rgba)
    return files
