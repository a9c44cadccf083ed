"""A mapper's folders, and the commands and servers that are run on them.

A process takes seconds to start. So a scene is set up inside the test's own process, with `job`,
`hide` and the like, and the command or a server does the step that the test is about.
"""

import json
from dataclasses import replace
from fractions import Fraction
from unittest.mock import patch

import av
import numpy as np
from media.clips import write_clip
from media.samples import segment
from PIL import Image, ImageOps
from PIL.ExifTags import GPS, IFD, Base
from support import box, coco, detail_left, encoded, pixels_of, put, streetveil, texture
from web.listeners import FACE, PLAIN, listener

from streetveil import Machines, Settings, blur_files, verify_files
from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.engines.pool import Pool
from streetveil.review.editor import Editor
from streetveil.review.intake import make_appeal, receive_appeal
from streetveil.workspace.appeals import AppealLimits, AppealRequest, Ruling

SIZE, PANORAMA, FRAMES = (320, 240), (512, 256), 3
BONNET, AROUND_FACE = (0, 208, 320, 32), (20, 20, 100, 100)
# A house 60 m up the street, and where the photos of `drive` show it.
HOUSE_PLACE, HOUSE = {"longitude": 4.89, "latitude": 52.37054, "radius_m": 3}, (150, 90, 20, 28)
NO_LIMITS = AppealLimits(10**6, 10**6, 1, 10**6)
SOLID = Settings(style="solid")


def without_workers():
    """Do a job's tasks in this process. `test_resume` starts and kills real workers."""
    return patch.object(Pool, "call", lambda pool, function, task, _: function(pool._context, task))


def tags(time=None, north_m=None, **more):
    exif = Image.Exif()
    exif.update({Base[name]: value for name, value in more.items()})
    if time:
        exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] = f"2026:05:01 {time}"
    if north_m is not None:
        exif.get_ifd(IFD.Exif)[Base.FocalLengthIn35mmFilm] = 28
        latitude = Fraction(52.37 + north_m / 111_270).limit_denominator(10**7)
        exif.get_ifd(IFD.GPSInfo).update(
            {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (latitude, 0, 0)}
            | {GPS.GPSImgDirectionRef: "T", GPS.GPSImgDirection: Fraction(1, 2)}
            | {GPS.GPSLongitudeRef: "E", GPS.GPSLongitude: (Fraction(489, 100), 0, 0)}
        )
    return exif


def picture_of(path, frame=1):
    if path.suffix != ".mp4":
        return pixels_of(path)
    with av.open(path) as clip:
        return [one.to_ndarray(format="rgb24") for one in clip.decode(video=0)][frame]


def upright_size(path):
    if path.suffix == ".mp4":
        return SIZE
    with Image.open(path) as image:
        return ImageOps.exif_transpose(image).size


class Mapper:
    """Photos and clips with one face each, in a folder from which the command is run."""

    def __init__(self, root):
        self.root, self.seed = root, 0

    @classmethod
    def delivered(cls, root, *names):
        """With some files in `in`, and published in `out`."""
        mapper = cls(root)
        mapper.shoot(*(f"in/{name}" for name in names or ("a.jpg", "b.jpg")))
        mapper.job()
        return mapper

    def shoot(self, *paths, **options):
        """Each file is another picture. Its name says if it is a clip or a panorama."""
        for path in paths:
            self.seed += 1
            pixels = texture(*(PANORAMA if "panorama" in path else SIZE), self.seed)
            if path.endswith(".mp4"):
                write_clip(self.root / path, [pixels] * FRAMES, audio=False)
            else:
                put(self.root / path, encoded(pixels, **options))

    def drive(self, folder):
        """Two photos with GPS tags, which look at the house."""
        for at, name in enumerate("ab"):
            self.shoot(f"{folder}/{name}.jpg", exif=tags(f"10:00:0{at}", north_m=4 * at))

    def retag(self, path, exif):
        """Replace a photo's tags, and leave its compressed pixels as they are."""
        data = (self.root / path).read_bytes()
        rest = data[data.index(b"\xff\xdb\x00\x43") :]
        put(self.root / path, data[:20] + segment(0xE1, exif.tobytes()) + rest)

    def change(self, path, change, **options):
        pixels = np.ascontiguousarray(change(pixels_of(self.root / path)))
        put(self.root / path, encoded(pixels, **options))

    def move(self, old, new):
        (self.root / new).parent.mkdir(parents=True, exist_ok=True)
        (self.root / old).rename(self.root / new)

    def read(self, path):
        return (self.root / path).read_bytes()

    def listed(self, source):
        """A detections file for a folder, or for one file."""
        source = self.root / source
        folder = source if source.is_dir() else source.parent
        sizes = {
            path.relative_to(folder).as_posix(): upright_size(path)
            for path in (source, *source.rglob("*"))
            if path.is_file() and path.suffix in (".jpg", ".mp4")
        }
        boxes = [box(name, FACE, score=0.8) for name in sizes if name.endswith(".jpg")]
        clips = [name for name in sizes if name.endswith(".mp4")]
        boxes += [box(name, FACE, score=0.8, frame=at) for name in clips for at in range(FRAMES)]
        return coco(self.root / "found.json", sizes, boxes)

    def edits(self, *edits, **more):
        document = {"format_version": 1, "edits": edits} | more
        return put(self.root / "edits.json", json.dumps(document))

    def mask(self, xywh=BONNET):
        x, y, width, height = xywh
        pixels = np.zeros(SIZE[::-1], np.uint8)
        pixels[y : y + height, x : x + width] = 255
        return put(self.root / "mask.png", encoded(pixels, "PNG"))

    def is_hidden(self, original, published, xywh):
        left = detail_left(*(picture_of(self.root / one) for one in (original, published)), xywh)
        assert abs(left - 0.5) > 0.3, left
        return left < 0.5

    def hides(self, name, xywh=PLAIN):
        return self.is_hidden(f"in/{name}", f"out/{name}", xywh)

    # Through the installed command.

    def run(self, *arguments, **options):
        return streetveil(*arguments, cwd=self.root, **options)

    def blur(self, folder="in", *more, out="out", **options):
        arguments = (folder, "-o", out, "--detections", self.listed(folder), "--workers", 1, *more)
        return self.run("blur", *arguments, **options)

    def review(self):
        return listener("review", self.root / "out.work")

    def appeals(self):
        return listener("appeals", self.root / "out.work")

    # In this process.

    def job(self, folder="in", out="out", failing=(), **options):
        """Blur, and require that just the named files fail."""
        if "detections" not in options:
            options["detections"] = self.listed(folder)
        out = out if "://" in out else self.root / out
        with without_workers():
            summary = blur_files(self.root / folder, out, machines=Machines(1), **options)
        assert sorted(one.name for one in summary.failures) == sorted(failing), summary.failures
        return summary

    def findings(self, folder="in", out="out", **options):
        """What `verify` finds, by name."""
        with without_workers():
            folders = (self.root / folder, self.root / out)
            verdict = verify_files(*folders, machines=Machines(1), **options)
        return {finding.name: finding.kind for finding in verdict.findings}

    def save(self, name, *edits, scope="file", work="out.work"):
        """Replace the edits for a file or its run. Only that file is painted at once."""
        editor = Editor(Delivery.open(self.root / work))
        record = editor.delivery.record(name)
        (old,) = (one for one in editor.edit_sets(record) if one.scope == scope)
        new = (Edit(**fields, **{scope: old.name}).bind_to(record.sha256) for fields in edits)
        editor.save(record, [replace(old, edits=tuple(new))], "first", False)

    def hide(self, name="a.jpg", bbox=PLAIN, **options):
        self.save(name, {"action": "hide", "bbox": bbox}, **options)

    def keep(self, name="a.jpg"):
        """Leave the face sharp in a file's whole run."""
        self.save(name, {"action": "keep", "bbox": AROUND_FACE}, scope="run")

    def appeal(self, name="a.jpg", bbox=PLAIN, **text):
        delivery = Delivery.open(self.root / "out.work")
        request = make_appeal(delivery.record(name), "hide", bbox, None, None)
        return receive_appeal(delivery, replace(request, **text), "", NO_LIMITS)

    def ask_to_hide(self, place=HOUSE_PLACE):
        request = AppealRequest("standing", HiddenPlace(**place), 0, "", "")
        return receive_appeal(Delivery.open(self.root / "out.work"), request, "", NO_LIMITS)

    def rule(self, ticket, status, was="open"):
        Editor(Delivery.open(self.root / "out.work")).rule(ticket, Ruling(was, status), "first")
