"""Photos as cameras and survey tools write them, read again by the tools that come next."""

import re
import struct
from fractions import Fraction

import numpy as np
import pytest
import rasterio
from defusedxml import minidom
from mapillary_tools.exif_read import ExifRead
from media.samples import SECRET
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational
from support import box, coco, detail_left, encoded, files_in, pixels_of, put, texture

from streetveil import Machines, blur_files, verify_files
from streetveil.media.formats import read_head_tags
from streetveil.media.tags.position import read_capture_tags

ONE, PIXELS, FACE = Machines(workers=1), texture(), (100, 80, 60, 60)


def blur(root):
    listed = files_in(root / "in")
    found = coco(
        root / "d.json", dict.fromkeys(listed, (320, 240)), [box(name, FACE) for name in listed]
    )
    return blur_files(root / "in", root / "out", detections=found, machines=ONE)


def assert_verify_tells_it_from_its_original(root, name):
    assert verify_files(root / "in", root / "out", machines=ONE).ok
    put(root / "out" / name, (root / "in" / name).read_bytes())
    assert "exposed" in {
        one.kind for one in verify_files(root / "in", root / "out", machines=ONE).findings
    }


def with_samsung_trailer(scan):
    part = b"\0\0\x01\x0a\x04\0\0\0Shot" + SECRET
    directory = b"SEFH" + struct.pack("<IIHHII", 101, 1, 0, 0x0A01, len(part), len(part))
    return scan + part + directory + struct.pack("<I", len(directory)) + b"SEFT"


@pytest.mark.parametrize(
    "finish",
    [with_samsung_trailer, lambda scan: scan + b"stray bytes\xff\xd9"],
    ids=["samsung", "stray"],
)
def test_a_jpeg_with_every_block_is_published_and_one_without_is_not(tmp_path, finish):
    put(tmp_path / "in/whole.jpg", finish(encoded(PIXELS)[:-2]))
    put(tmp_path / "in/short.jpg", finish(encoded(PIXELS)[:-2000]))
    assert [one.name for one in blur(tmp_path).failures] == ["short.jpg"]
    data = (tmp_path / "out/whole.jpg").read_bytes()
    assert detail_left(PIXELS, pixels_of(data), FACE) < 0.15
    assert b"stray" not in data
    assert SECRET[-100:] not in data
    assert_verify_tells_it_from_its_original(tmp_path, "whole.jpg")


@pytest.mark.parametrize(
    ("name", "space"),
    [
        ("drone-dji:GimbalYawDegree", "http://www.dji.com/drone-dji/1.0/"),
        ("drone-dji:GimbalYawDegree", "http://www.uav.com/drone-dji/1.0/"),
        ("Camera:Yaw", "http://pix4d.com/camera/1.0"),
        ("Camera:Yaw", "http://pix4d.com/camera/1.0/"),
    ],
)
def test_a_cameras_angles_keep_the_spelling_that_survey_tools_look_for(tmp_path, name, space):
    xmp = (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF'
        ' xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description'
        f' xmlns:{name.partition(":")[0]}="{space}" {name}="+125.0"/></rdf:RDF></x:xmpmeta>'
    )
    put(tmp_path / "in/a.jpg", encoded(PIXELS, xmp=xmp.encode()))
    assert blur(tmp_path).ok
    # OpenSfM and ODM cut the packet out of the file, and look for an attribute by its prefix.
    packet = re.search(b"<x:xmpmeta.*</x:xmpmeta>", (tmp_path / "out/a.jpg").read_bytes())[0]
    (description,) = minidom.parseString(packet).getElementsByTagName("rdf:Description")
    assert float(description.getAttribute(name)) == 125


def gps_tags(latitude, longitude):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update(
        {Base.DateTimeOriginal: "2024:05:01 12:00:00", Base.SubsecTimeOriginal: "25"}
    )
    exif.get_ifd(IFD.GPSInfo).update(
        {GPS.GPSLatitudeRef: "S", GPS.GPSLatitude: latitude, GPS.GPSLongitudeRef: "E"}
        | {GPS.GPSLongitude: longitude, GPS.GPSImgDirection: Fraction(251, 2)}
    )
    return exif


UNUSED = IFDRational(0, 0)


@pytest.mark.parametrize(
    "parts",
    [
        (48, 7, 30),
        (48, 7.5, 0),
        (48.125, 0, 0),
        (48, 7.5, UNUSED),
        (48.125, UNUSED, UNUSED),
        (48.125,),
        (48, 7.5),
    ],
    ids=str,
)
def test_a_position_in_any_spelling(parts):
    tags = read_head_tags(encoded(PIXELS, exif=gps_tags(parts, parts)))
    assert read_capture_tags(tags).lon_lat == pytest.approx((48.125, -48.125))


def test_mapillary_tools_finds_the_same_position_time_and_heading(tmp_path):
    put(tmp_path / "in/a.jpg", encoded(PIXELS, exif=gps_tags((48, 7, 30), (11, 30.5, 0))))
    assert blur(tmp_path).ok
    old, new = (
        (read.extract_lon_lat(), read.extract_capture_time(), read.extract_direction())
        for read in (ExifRead(tmp_path / folder / "a.jpg") for folder in ("in", "out"))
    )
    assert new == old
    assert (new[0][1], new[1].microsecond, new[2]) == (-48.125, 250_000, 125.5)


@pytest.mark.parametrize("nodata", [None, 0])
def test_gdal_sees_the_same_valid_area_and_no_overview(tmp_path, nodata):
    samples, path = PIXELS.clip(1).transpose(2, 0, 1).copy(), put(tmp_path / "in/a.tif", b"")
    samples[:, :, :40] = 0
    place = {"crs": "EPSG:25832", "transform": rasterio.Affine(0.1, 0, 5e5, 0, -0.1, 5e6)}
    layout = {"driver": "COG", "blocksize": 128, "width": 320, "height": 240, "count": 3}
    with rasterio.open(path, "w", dtype="uint8", nodata=nodata, **place, **layout) as raster:
        raster.write(samples)
        if nodata is None:
            raster.write_mask(samples.any(0))
    assert blur(tmp_path).ok
    with rasterio.open(path) as old, rasterio.open(tmp_path / "out/a.tif") as new:
        assert np.array_equal(new.dataset_mask() > 0, samples.any(0))
        assert (new.nodata, new.crs, new.transform) == (nodata, old.crs, old.transform)
        assert (bool(old.overviews(1)), new.overviews(1)) == (True, [])
        assert detail_left(PIXELS, new.read().transpose(1, 2, 0), FACE) < 0.15
    assert_verify_tells_it_from_its_original(tmp_path, "a.tif")
