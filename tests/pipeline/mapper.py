"""A mapper's folders, and the commands and servers that are run on them."""

import json

from PIL import Image
from support import box, coco, detail_left, encoded, pixels_of, put, streetveil, texture
from web.listeners import FACE, PLAIN, listener


class Mapper:
    """Photos with one face each, in a folder from which the command is run."""

    def __init__(self, root):
        self.root, self.seed = root, 0

    def shoot(self, *paths, **options):
        for path in paths:
            self.seed += 1
            put(self.root / path, encoded(texture(seed=self.seed), **options))

    def listed(self, folder):
        photos = (self.root / folder).rglob("*.jpg")
        sizes = {
            path.relative_to(self.root / folder).as_posix(): Image.open(path).size
            for path in photos
            if path.is_file()
        }
        return coco(self.root / "found.json", sizes, [box(name, FACE) for name in sizes])

    def blur(self, folder="in", *more, out="out", status=0):
        arguments = (folder, "-o", out, "--detections", self.listed(folder), "--workers", 1, *more)
        done = streetveil("blur", *arguments, cwd=self.root, status=status)
        return done.stderr

    def verify(self, *folders, status=0):
        arguments = (*(folders or ("in", "out")), "--workers", 1)
        return streetveil("verify", *arguments, cwd=self.root, status=status).stderr

    def review(self):
        return listener("review", self.root / "out.work")

    def appeal(self, name="a.jpg", bbox=PLAIN, status=201):
        with listener("appeals", self.root / "out.work") as (_, http):
            reply = http.post("/api/appeals", json={"picture": name, "bbox": bbox})
        assert reply.status_code == status, reply.text
        return reply.json().get("ticket")

    def is_hidden(self, original, published, xywh):
        left = detail_left(pixels_of(self.root / original), pixels_of(self.root / published), xywh)
        assert abs(left - 0.5) > 0.3, left
        return left < 0.5

    def edits(self, *edits):
        return put(self.root / "edits.json", json.dumps({"format_version": 1, "edits": edits}))
