"""Every source of poses, through the job: a face seen well once is promoted in the next photo."""

import json
import struct
from fractions import Fraction

import numpy as np
import pyproj
import pytest
from decide.street import seen_from
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from scipy.spatial.transform import Rotation
from support import DATA, box, coco, encoded, needs_shared, put, record_of, streetveil

from streetveil import InputError, Machines, blur_files, read_settings
from streetveil.media.tags.position import CaptureTags
from streetveil.poses.fixes import Fix, FixIndex, Photo
from streetveil.poses.sequences import build_sequences
from streetveil.poses.sources import open_poses

FACE, NAMES = (5.0, 13.0, -0.8), ["0.jpg", "1.jpg", "2.jpg"]
UNTAGGED = (CaptureTags(),) * 3
HEADER = "file,time_s,east_m,north_m,up_m,heading_deg,pitch_deg,roll_deg"
OWN = HEADER + "".join(f"\nin/{at}.jpg,{0.72 * at:.2f},0,{8 * at},0,0,0,0" for at in range(3))
PLACES = [pyproj.Geod(ellps="WGS84").fwd(4.89, 52.37, 0, 8 * at)[:2] for at in range(3)]


def tags(at, with_gps):
    exif = Image.Exif()
    # Whole seconds only, so the first two are tied.
    exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"2026:03:25 14:30:0{int(0.72 * at)}"
    if with_gps:
        lon, lat = ((Fraction(one).limit_denominator(10**7), 0, 0) for one in PLACES[at])
        exif.get_ifd(IFD.GPSInfo).update(
            {
                GPS.GPSLongitudeRef: "E",
                GPS.GPSLongitude: lon,
                GPS.GPSLatitudeRef: "N",
                GPS.GPSLatitude: lat,
            }
        )
    return exif


def street(root, with_gps=False):
    boxes = []
    for at, name in enumerate(NAMES):
        put(
            root / "in" / name,
            encoded(np.full((1000, 2000, 3), 99, np.uint8), exif=tags(at, with_gps)),
        )
        for point, score in ((FACE, 0.06 if at else 0.9), ((-5, 13, -0.8), 0.06)):
            x0, y0, x1, y1 = seen_from(8 * at, point, 2000)
            boxes.append(box(name, (x0, y0, x1 - x0, y1 - y0), score=score))
    return coco(root / "d.json", dict.fromkeys(NAMES, (2000, 1000)), boxes)


def gpx(hour):
    points = "".join(
        f'<trkpt lat="{lat}"'
        f' lon="{lon}"><time>2026-03-25T{hour}:30:0{0.72 * at:.2f}Z</time></trkpt>'
        for at, (lon, lat) in enumerate(PLACES)
    )
    return (
        '<?xml version="1.0"?><gpx version="1.1"'
        f' xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>{points}</trkseg></trk></gpx>'
    )


def nmea():
    return "\r\n".join(
        f"$GPRMC,14300{0.72 * at:.2f},A,52{lat % 1 * 60:.6f},N,004{lon % 1 * 60:.6f},E,0,0,250326,,"
        for at, (lon, lat) in enumerate(PLACES)
    )


def described():
    placed = [
        {"filename": f"C:\\walk\\in\\{at}.jpg", "MAPLongitude": lon, "MAPLatitude": lat}
        | {"MAPCaptureTime": f"2026_03_25_14_30_0{0.72 * at:.3f}".replace(".", "_")}
        for at, (lon, lat) in enumerate(PLACES)
    ]
    return json.dumps([*placed, {"filename": "other.jpg", "error": {"type": "GeoTaggingError"}}])


def opensfm():
    shots = {
        name: {
            "rotation": [np.pi / 2, 0, 0],
            "translation": [0, 0, -8 * at],
            "camera": "c",
            "capture_time": 5 + 0.72 * at,
            "gps_position": [0, 1, 0],
        }
        for at, name in enumerate(NAMES)
    }
    return json.dumps(
        [
            {
                "cameras": {"c": {"projection_type": "spherical", "width": 2000, "height": 1000}},
                "shots": shots,
            }
        ]
    )


def survey():
    to_utm = pyproj.Transformer.from_crs(4326, 25831, always_xy=True)
    lines = "".join(
        "\n{}\t{}\t{:.3f}\t{:.3f}\t180".format(0.72 * at, at, *to_utm.transform(*PLACES[at]))
        for at in range(3)
    )
    return "gps_seconds[s]\tpanorama_file_name\tprojectedX[m]\tprojectedY[m]\theading[deg]" + lines


COLUMNS = {
    "time_s": "gps_seconds[s]",
    "file": "panorama_file_name",
    "east_m": "projectedX[m]",
    "north_m": "projectedY[m]",
    "heading_deg": "heading[deg]",
}
SOURCES = {
    "tags": (None, None, {}),
    "gpx": ("t.gpx", gpx(12), {"clock_offset_s": -7200}),
    "nmea": ("t.nmea", nmea(), {}),
    "mapillary": ("mapillary_image_description.json", described(), {}),
    "opensfm": ("reconstruction.json", opensfm(), {}),
    "survey": (
        "reference.csv",
        survey(),
        {"columns": COLUMNS, "crs": "EPSG:25831", "heading_offset_deg": 180},
    ),
}


def promoted(out):
    return [[region["reason"] for region in record_of(out, name)["regions"]] for name in NAMES]


@pytest.mark.parametrize("kind", SOURCES)
def test_each_source_promotes(tmp_path, kind):
    name, text, poses = SOURCES[kind]
    listed = street(tmp_path, with_gps=kind == "tags")
    settings, path = read_settings(poses=poses), name and put(tmp_path / name, text)
    summary = blur_files(
        tmp_path / "in",
        tmp_path / "out",
        detections=listed,
        poses=path,
        settings=settings,
        machines=Machines(1),
    )
    assert (promoted(tmp_path / "out"), summary.warnings) == (
        [["detected"], ["promoted"], ["promoted"]],
        (),
    )


@pytest.mark.parametrize("with_depth", [False, True])
def test_the_command_reports_promotions_and_plots_the_run(tmp_path, with_depth):
    listed, lines = street(tmp_path), OWN.splitlines()
    if with_depth:
        lines = [lines[0] + ",depth", *(f"{line},{at}.npy" for at, line in enumerate(lines[1:]))]
        for at in range(3):
            np.save(tmp_path / f"{at}.npy", np.full((10, 20), np.hypot(5, 13 - 8 * at)))
    poses = put(tmp_path / "poses.csv", "\n".join(lines))
    done = streetveil(
        "blur", tmp_path / "in", "-o", tmp_path / "out", "--detections", listed, "--poses", poses
    )
    assert "photo confirmed: 2 regions" in done.stdout
    assert len({record_of(tmp_path / "out", name)["regions"][0]["identity"] for name in NAMES}) == 1
    assert (
        "1 object" in streetveil("plot", tmp_path / "out.work", "-o", tmp_path / "run.html").stdout
    )


def stations(path, tags=UNTAGGED, **poses):
    settings = read_settings(poses=poses)
    photos = [
        Photo(f"{at}.jpg", f"/photos/in/{at}.jpg", lambda one=one: one)
        for at, one in enumerate(tags)
    ]
    return build_sequences(open_poses(path, settings.poses).locate(photos), settings)


def poses_in(path, **options):
    return [(round(one.time_s % 60, 2), one.pose) for one in stations(path, **options)[0]]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + OWN.replace("\n", "\r\n"),
        OWN.replace(",", ";").replace("0.", "0,").replace("1.4", "1,4").replace(",jpg", ".jpg"),
        OWN.replace(",", "\t").upper(),
        "Run 7, Tuesday\n\n" + OWN.replace("\n", "\n,,,\n").replace(",", ", "),
        "# " + OWN.replace("in/", "in\\") + "\n" + HEADER,
        OWN.replace(".jpg,", ".jpg,2026-03-25 14:30:0"),
        OWN.replace(".jpg,", ".jpg,2026:03:25 14:30:0"),
        OWN.replace(".jpg,", ".jpg,9:30:0"),
    ],
)
def test_a_csv_as_people_save_it(tmp_path, saved):
    assert (
        poses_in(put(tmp_path / "saved.csv", saved))
        == poses_in(put(tmp_path / "clean.csv", OWN))
        != []
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (OWN.replace(",8,", ",eight,"), "line 3: north_m is 'eight'"),
        (OWN.replace(",16,", ",nan,"), "line 4: north_m"),
        (OWN.replace("time_s", "when"), "line 1: no header with the columns time_s"),
        (OWN.replace(",8,", ",8,5,"), "line 3: more cells than headings"),
        (OWN.replace("0.72", "03/04/2026 14:30:05"), "line 3.*either way round"),
        (OWN.replace("2.jpg", "1.jpg"), "line 4.*another pose"),
        (OWN.replace("roll_deg", "depth"), "line 2: depth"),
        ("file,time_s,longitude,latitude\na.jpg,0,52.3,104.5", "line 2.*swapped"),
    ],
)
def test_a_csv_that_cannot_be_read_names_the_line_and_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        stations(put(tmp_path / "poses.csv", text))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [("t.gpx", gpx(12), "do not overlap"), ("p.csv", OWN.replace("in/", "other"), "names none")],
)
def test_a_pose_file_that_fits_no_photo_is_an_error(tmp_path, name, text, cause):
    street(tmp_path)
    with pytest.raises(InputError, match=cause):
        blur_files(tmp_path / "in", tmp_path / "out", poses=put(tmp_path / name, text))
    assert not (tmp_path / "out").exists()


def route(heading, east, north, seconds=(0, 1, 2)):
    return HEADER + "".join(
        f"\n{at}.jpg,{time},{east * at},{north * at},0,{heading},0,0"
        for at, time in enumerate(seconds)
    )


@pytest.mark.parametrize(
    ("text", "usable", "warning"),
    [
        (route(180, 0, 8), 3, "180° from the direction of travel"),
        (route(20, 7.5, 2.7), 3, "swapped"),
        (route(0, 0, 800), 0, "no vehicle"),
        (route("", 0, 0), 0, "no heading and do not move"),
        (route(0, 0, 8, (0, 600, 1200)), 0, "no two photos"),
        (route(0, 0, 8, (0, 1, 900)), 2, ""),
        (route(90, 0, 8), 3, ""),
    ],
)
def test_poses_are_checked_and_split_at_gaps(tmp_path, text, usable, warning):
    found, warnings = stations(put(tmp_path / "poses.csv", text))
    # A CSV without headings is told so, besides what comes of it.
    assert (len(found), len(warnings)) == (usable, bool(warning) + ("no heading" in warning))
    assert warning in "".join(warnings)


def test_a_camera_without_a_compass_takes_its_heading_from_travel():
    eastward = [
        CaptureTags((4.89 + at * 1e-4, 52.37), 100 + at // 2, heading_deg=0.0) for at in range(4)
    ]
    found, _ = stations(None, eastward)
    assert [round(one.pose.heading_deg) for one in found] == [90] * 4
    assert [one.time_s for one in found] == [100, 100.5, 101, 101.5]


def test_a_track_that_is_seconds_out_is_noticed(tmp_path):
    ahead = [CaptureTags((4.89, 52.3708), 1774441800 + 0.72 * at) for at in range(3)]
    assert "clock_offset_s" in stations(put(tmp_path / "t.gpx", gpx(12)), ahead)[1][0]


@pytest.mark.parametrize("binary", [False, True])
def test_colmap_is_levelled_and_scaled(tmp_path, binary):
    anyhow, cameras, images = (
        Rotation.from_rotvec([0.3, -1.1, 0.5]),
        "# list\n1 SIMPLE_RADIAL 800 600 700 400 300 0.01\n",
        [],
    )
    for at in range(3):
        rotation = Rotation.from_rotvec([np.pi / 2, 0, 0]) * anyhow
        images.append((at + 1, *rotation.as_quat(scalar_first=True), 0, 0, -2 * at, 1))
    if binary:
        put(
            tmp_path / "cameras.bin",
            struct.pack("<QIIQQ4d", 1, 1, 2, 800, 600, 700, 400, 300, 0.01),
        )
        put(
            tmp_path / "images.bin",
            struct.pack("<Q", 3)
            + b"".join(
                struct.pack("<I7dI6sQ24x", *row, name.encode(), 1)
                for row, name in zip(images, NAMES, strict=True)
            ),
        )
    else:
        put(tmp_path / "cameras.txt", cameras)
        put(
            tmp_path / "images.txt",
            "".join(
                f"{' '.join(map(str, row))} {name}\n{'1.5 2.5 -1' * (name > '1')}\n"
                for row, name in zip(images, NAMES, strict=True)
            ),
        )
    found, _ = stations(tmp_path, [CaptureTags(place, at) for at, place in enumerate(PLACES, 1)])
    step = np.subtract(found[1].pose.position_m, found[0].pose.position_m)
    assert found[0].pose.rays_to(found[0].pose.position_m + step) == pytest.approx(
        [0, 0, 8], abs=1e-3
    )
    assert (found[0].pose.pitch_deg, found[0].pose.roll_deg) == pytest.approx((0, 0), abs=1e-3)
    assert found[0].fix.lens.radial == (0.01,)


@needs_shared
def test_a_real_reconstruction_puts_its_points_in_front_of_its_cameras():
    folder = DATA / "opensfm/berlin"
    photos = [
        Photo(path.name, str(path), CaptureTags) for path in sorted((folder / "images").iterdir())
    ]
    settings = read_settings(association={"window_s": 30})  # Its last step takes 19 s.
    found, warnings = build_sequences(
        open_poses(folder / "reconstruction.json", settings.poses).locate(photos), settings
    )
    assert (len(found), warnings) == (3, [])
    for one in found:
        xy = one.fix.lens.pixels_from_rays(one.pose.rays_to(one.fix.depth))
        assert ((xy > 0) & (xy < (3264, 2448))).all(1).mean() > 0.6
        assert abs(one.pose.roll_deg) < 10


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (OWN.replace("heading_deg", "heading"), "lacks heading_deg"),
        (OWN.replace(",0.72,", ",0,").replace(",1.44,", ",0,"), "all the same"),
        (
            "\n".join([HEADER, *(f"in/{at}.jpg,{at},4.9,52.0000{at}7,0,0,0,0" for at in range(3))]),
            "degrees as metres",
        ),
    ],
)
def test_a_csv_that_reads_but_misleads_gets_a_warning(tmp_path, text, warning):
    assert warning in stations(put(tmp_path / "poses.csv", text))[1][0]


def test_a_mapped_column_must_be_there(tmp_path):
    with pytest.raises(InputError, match=r"no header with the columns heading \[deg\]"):
        stations(put(tmp_path / "poses.csv", OWN), columns={"heading_deg": "heading [deg]"})


def test_a_row_without_a_position_costs_only_its_own_photo_a_pose(tmp_path):
    rows = OWN.replace("in/2.jpg,1.44,0,16,0", "in/2.jpg,1.44,,,")
    given = ("--detections", street(tmp_path), "--poses", put(tmp_path / "poses.csv", rows))
    assert "2.jpg" in streetveil("blur", tmp_path / "in", "-o", tmp_path / "out", *given).stderr
    assert promoted(tmp_path / "out") == [["detected"], ["promoted"], []]


def test_nmea_with_one_fix_and_a_wrong_checksum(tmp_path):
    line = "$GPRMC,100000,A,4807.038,N,01131.000,E,022.4,084.4,010524,003.1,W*6A\n"
    source = open_poses(put(tmp_path / "GPS.LOG", line * 2), read_settings().poses)
    (fix,) = source.locate([Photo("a", "a", lambda: CaptureTags(gps_time_s=1714557600))]).fixes
    assert fix.lon_lat == pytest.approx((11.5167, 48.1173), abs=1e-4)


def test_a_photo_takes_the_row_that_shares_most_of_its_path_unless_two_do(tmp_path):
    names = ("x/a/1.jpg", "y/a/1.jpg", "b/1.JPG", "c/2", "too long" * 40)
    index = FixIndex(tmp_path, [(name, Fix(at)) for at, name in enumerate(names)])
    paths = ("/d/y/a/1.jpg", "/d/a/1.jpg", "/d/b/1.jpg", "/d/1.jpg", "/d/2.png", "/d/3.jpg")
    fixes = (index.find(Photo("", path, CaptureTags)) for path in paths)
    assert [fix and fix.time_s for fix in fixes] == [1, None, 2, None, 3, None]
