"""A seeded mix of all that people do. After every step, the published pixels agree with a model.

For a long run: STEPS=3000 scripts/test tests/pipeline/test_random_history.py
"""

import errno
import os
import random
import shutil
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from pipeline.mapper import NO_LIMITS, without_workers
from support import box, coco, detail_left, encoded, files_in, pixels_of, put, texture
from typer.testing import CliRunner

from streetveil import Machines, Settings, StreetveilError, blur_files, verify_files
from streetveil.cli import store
from streetveil.decide.edits import Edit
from streetveil.files.storage import LocalPath
from streetveil.pipeline.delivery import Delivery
from streetveil.review.editor import Editor
from streetveil.review.intake import make_appeal, receive_appeal
from streetveil.workspace.appeals import Ruling

STEPS = int(os.environ.get("STEPS", "100"))
STEPS_PER_HISTORY = 50
SIZE, SIDE = (192, 144), 20
# Each way of hiding has places of its own, so that one never stands in for another.
FACE, WEAK_FACE, MASKED = ((x, 8, SIDE, SIDE) for x in (16, 80, 144))
EDITED, ZONES, APPEALED = ([(x, y, SIDE, SIDE) for x in (16, 80, 144)] for y in (44, 80, 116))
PLACES = [FACE, WEAK_FACE, MASKED, *EDITED, *ZONES, *APPEALED]
WEIGHTS = {
    "finish_job": 6, "hide": 3, "unhide": 2, "hide_for_run": 1, "unhide_for_run": 0.5,
    "keep_for_run": 1, "appeal": 2, "reject": 1, "add": 1, "delete": 1, "rename_folder": 1,
    "rename_file": 2, "retag": 1, "resize": 1, "crop_or_turn": 1.5, "change_setting": 2,
    "reset": 0.5, "copy_delivery": 0.7, "move_delivery": 0.7, "new_output": 1, "fail_rerun": 1,
    "delete_cache": 0.5, "lose_store": 0.5, "back_up": 1, "restore": 1, "kill": 2,
}  # fmt: skip


@dataclass(eq=False)
class Picture:
    """A view, whatever its name, tags and size. `unsure` are places whose saving was killed."""

    run: str
    pixels: np.ndarray
    hidden: set = field(default_factory=set)
    unsure: set = field(default_factory=set)
    is_kept: bool = False


@dataclass
class Model:
    zones: dict = field(default_factory=lambda: defaultdict(set))
    settings: dict = field(default_factory=dict)

    def hidden_by_people(self, picture):
        return picture.hidden | self.zones[picture.run]

    def hidden(self, picture):
        by_settings = {
            FACE: not picture.is_kept,
            WEAK_FACE: self.settings.get("threshold", 1) < 0.1,
            MASKED: self.settings.get("mask"),
        }
        return self.hidden_by_people(picture) | set(filter(by_settings.get, by_settings))


class Killed(BaseException):
    """Ends a step at one of its writes, as a kill would. No handler of the product catches it."""


def scaled(place, scale):
    return tuple(scale * value for value in place)


class World:
    """The product's folders, and the model of them."""

    def __init__(self, root, seed, monkeypatch):
        self.root, self.random, self.numbers = root, random.Random(seed), count()
        self.model, self.pictures, self.tickets, self.done = Model(), {}, {}, Counter()
        self.disk, self.in_name, self.out_name = root / "disk", "in", "out"
        # Settings for the next job, and whether anything has changed that only a job publishes.
        self.given, self.is_behind = {}, True
        self.left_behind, self.backup, self.on_write = {}, None, lambda path: None
        mask = np.zeros(SIZE[::-1], np.uint8)
        mask[MASKED[1] :, MASKED[0] :][:SIDE, :SIDE] = 255
        self.mask, stage = put(root / "mask.png", encoded(mask, "PNG")), LocalPath.stage
        monkeypatch.setattr(LocalPath, "stage", lambda path: self.on_write(path) or stage(path))
        for _ in range(3):
            self.add()
        self.finish_job()

    @property
    def folder(self):
        return self.disk / self.in_name

    @property
    def out(self):
        return self.disk / self.out_name

    @property
    def work(self):
        return self.disk / f"{self.out_name}.work"

    def blur(self, **options):
        sizes, boxes = {}, []
        for name in self.pictures:
            with Image.open(self.folder / name) as image:
                sizes[name], scale = image.size, image.width // SIZE[0]
            boxes += [
                box(name, scaled(FACE, scale)),
                box(name, scaled(WEAK_FACE, scale), score=0.1),
            ]
        options |= {"settings": Settings(**self.given), "machines": Machines(1), "prune": True}
        listed = coco(self.root / "found.json", sizes, boxes)
        summary = blur_files(self.folder, self.out, detections=listed, **options)
        return {failure.name: failure.cause for failure in summary.failures}

    def finish_job(self, **options):
        assert self.blur(**options) == {}
        self.model.settings |= self.given
        self.given, self.is_behind = {}, False

    def catch_up(self):
        if self.is_behind:
            self.finish_job()

    # The originals.

    def pick(self):
        return self.random.choice(sorted(self.pictures))

    def write(self, name, pixels, **options):
        put(self.folder / name, encoded(np.ascontiguousarray(pixels), "PNG", **options))
        self.is_behind = True

    def marked(self, pixels):
        """Without a mark of its own, a second change could bring an earlier version back."""
        pixels[0, 0] = (*divmod(next(self.numbers), 256), 0)
        return pixels

    def add(self):
        run, number = self.random.choice(("", "sub/")), next(self.numbers)
        self.pictures[f"{run}{number}.png"] = picture = Picture(run, texture(*SIZE, number))
        self.write(f"{run}{number}.png", picture.pixels)

    def delete(self):
        # A run is known by its pictures, so one that a job has seen must stay.
        self.catch_up()
        name = self.pick()
        if sum(one.run == self.pictures[name].run for one in self.pictures.values()) > 1:
            (self.folder / name).unlink()
            del self.pictures[name]
            self.is_behind = True

    def rename_folder(self):
        old, self.in_name, self.is_behind = self.folder, f"in{next(self.numbers)}", True
        old.rename(self.folder)

    def rename_file(self):
        old, self.is_behind = self.pick(), True
        new = f"{self.pictures[old].run}{next(self.numbers)}.png"
        (self.folder / old).rename(self.folder / new)
        self.pictures[new] = self.pictures.pop(old)

    def retag(self):
        name, tags = self.pick(), PngInfo()
        tags.add_text("Copyright", str(next(self.numbers)))
        self.write(name, pixels_of(self.folder / name), pnginfo=tags)

    def resize(self):
        # Other pixels are the same picture only under a name that the delivery knows.
        self.catch_up()
        name = self.pick()
        picture, scale = self.pictures[name], 3 - pixels_of(self.folder / name).shape[1] // SIZE[0]
        self.write(name, self.marked(picture.pixels.repeat(scale, 0).repeat(scale, 1)))
        picture.is_kept = False
        picture.unsure.add(FACE)
        self.finish_job()

    def crop_or_turn(self):
        self.catch_up()
        name = self.pick()
        picture, original = self.pictures[name], (self.folder / name).read_bytes()
        cropped = cv2.resize(picture.pixels[18:, 24:], SIZE)
        pixels = self.marked(self.random.choice((cropped, picture.pixels[::-1, ::-1].copy())))
        before = (self.out / name).read_bytes()
        self.write(name, pixels)
        if failures := self.blur():
            assert list(failures) == [name]
            assert self.model.hidden_by_people(picture) or picture.unsure - {FACE}, failures
            assert (self.out / name).read_bytes() == before
            put(self.folder / name, original)
            self.done["refusals"] += 1
        else:
            assert not picture.hidden
            self.pictures[name] = Picture(picture.run, pixels)

    # What people decide.

    def open_file(self):
        """The editor, with a published file's record and picture."""
        if not any((self.out / name).exists() for name in self.pictures):
            self.finish_job()
        name = self.random.choice([one for one in self.pictures if (self.out / one).exists()])
        editor = Editor(Delivery.open(self.out))
        return editor, editor.delivery.record(name), self.pictures[name]

    def set_edit(self, editor, record, scope, place, action):
        """Replace whatever edit lies on a place by one with this action, or by none."""
        (old,) = (one for one in editor.edit_sets(record) if one.scope == scope)
        same = [scaled(place, scale) for scale in (1, 2)]
        edits = [edit for edit in old.edits if tuple(edit.bbox) not in same]
        if action:
            edit = Edit(action=action, bbox=place, size=SIZE, **{scope: old.name})
            edits.append(edit.bind_to(record.sha256))
        editor.save(record, [replace(old, edits=tuple(edits))], "tester", False)

    def hide(self):
        (editor, record, picture), place = self.open_file(), self.random.choice(EDITED)
        picture.hidden.discard(place)
        picture.unsure.add(place)
        self.set_edit(editor, record, "file", place, "hide")
        picture.unsure.remove(place)
        picture.hidden.add(place)

    def unhide(self):
        self.catch_up()
        editor, record, picture = self.open_file()
        for place in sorted(picture.hidden.intersection(EDITED))[:1]:
            self.set_edit(editor, record, "file", place, None)
            picture.hidden.remove(place)

    def hide_for_run(self):
        # Only the open file is painted at once. For the rest, the server was stopped.
        (editor, record, picture), place = self.open_file(), self.random.choice(ZONES)
        self.set_edit(editor, record, "run", place, "hide")
        self.model.zones[picture.run].add(place)
        self.is_behind = True

    def unhide_for_run(self):
        self.catch_up()
        editor, record, picture = self.open_file()
        for place in sorted(self.model.zones[picture.run])[:1]:
            self.set_edit(editor, record, "run", place, None)
            self.model.zones[picture.run].remove(place)
            self.is_behind = True

    def keep_for_run(self):
        """Draw a keep zone, or delete it. It is for the pictures that are there now."""
        self.catch_up()
        editor, record, picture = self.open_file()
        members = [one for one in self.pictures.values() if one.run == picture.run]
        keep, zone = not any(one.is_kept for one in members), (8, 0, 36, 36)
        for action in (None, "keep")[: 1 + keep]:
            self.set_edit(editor, editor.delivery.record(record.name), "run", zone, action)
        for one in members:
            one.is_kept, self.is_behind = keep, True
            one.unsure.discard(FACE)

    def appeal(self):
        editor, record, picture = self.open_file()
        for place in [one for one in APPEALED if one not in picture.hidden | picture.unsure][:1]:
            bbox = scaled(place, record.size_wh[0] // SIZE[0])
            picture.unsure.add(place)
            request = make_appeal(record, "hide", bbox, None, None)
            self.tickets[receive_appeal(editor.delivery, request, "", NO_LIMITS)] = picture, place
            picture.unsure.remove(place)
            picture.hidden.add(place)

    def reject(self):
        self.catch_up()
        if self.tickets:
            ticket, (picture, place) = self.tickets.popitem()
            if picture in self.pictures.values():
                Editor(Delivery.open(self.out)).rule(ticket, Ruling("open", "rejected"), "tester")
                picture.hidden.remove(place)

    # The delivery.

    def change_setting(self):
        """The next job is given one more setting. All later ones leave it out."""
        choices = {
            "style": ("mosaic", "solid", "soft"),
            "threshold": (0.08, 0.5),
            "mask": (self.mask, self.mask, None),
        }
        name, self.is_behind = self.random.choice(list(choices)), True
        self.given[name] = self.random.choice(choices[name])

    def reset(self):
        self.model.settings = {}
        self.finish_job(reset=True)

    def copy_delivery(self):
        old, self.disk = self.disk, self.root / f"disk{next(self.numbers)}"
        shutil.copytree(old, self.disk)
        self.left_behind[old] = files_in(old)

    def move_delivery(self):
        self.left_behind[self.disk] = {}
        self.disk = self.disk.rename(self.root / f"disk{next(self.numbers)}")

    def new_output(self):
        """Only what was hidden on each picture comes along."""
        self.catch_up()
        for picture in self.pictures.values():
            picture.hidden, picture.is_kept = self.model.hidden_by_people(picture), False
        self.out_name = f"far{next(self.numbers)}/out"
        self.model, self.tickets, self.backup = Model(), {}, None
        self.finish_job()

    def fail_rerun(self):
        def fill_disk(path):
            if path.path.is_relative_to(self.out):
                raise OSError(errno.ENOSPC, "No space left on device")

        self.catch_up()
        name, before = self.pick(), files_in(self.out)
        original = (self.folder / name).read_bytes()
        if self.random.random() < 0.5:
            self.write(name, pixels_of(original))
            put(self.folder / name, original[:3000])
        else:
            style = "mosaic" if self.model.settings.get("style") == "solid" else "solid"
            self.given["style"], self.on_write = style, fill_disk
        with suppress(StreetveilError):
            assert name in self.blur()
        self.on_write, self.is_behind = lambda path: None, True
        put(self.folder / name, original)
        assert files_in(self.out) == before

    def delete_cache(self):
        shutil.rmtree(self.work / "candidates", ignore_errors=True)

    def lose_store(self):
        self.catch_up()
        (self.work / "review.sqlite").unlink(missing_ok=True)
        for picture in self.pictures.values():
            picture.is_kept = False
        self.tickets, self.backup, self.is_behind = {}, None, True

    def store(self, *arguments):
        done = CliRunner().invoke(store.app, [*map(str, arguments)], catch_exceptions=False)
        assert done.exit_code == 0, done.output

    def back_up(self):
        self.backup = self.root / f"{next(self.numbers)}.sqlite"
        self.store("backup", self.work, "-o", self.backup)

    def restore(self):
        if self.backup:
            self.store("restore", self.work, self.backup, "--overwrite")
            self.tickets = {}

    def kill(self):
        def die(_):
            if next(writes) >= limit:
                raise Killed

        action = self.random.choice((self.blur, self.blur, self.hide, self.appeal))
        writes, limit = count(), self.random.randrange(8 if action == self.blur else 3)
        self.on_write, self.is_behind = die, True
        with suppress(Killed):
            action()
        self.on_write = lambda path: None

    def check(self):
        """After a job, just the model's places are hidden. Until then, `verify` names each lack."""
        verdict = verify_files(self.folder, self.out, machines=Machines(1))
        named = {finding.name for finding in verdict.findings}
        assert self.is_behind or not named, verdict.findings
        for name, picture in self.pictures.items():
            if self.is_behind and not (self.out / name).exists():
                continue
            output = cv2.resize(pixels_of(self.out / name), SIZE, interpolation=cv2.INTER_AREA)
            hidden = {one for one in PLACES if detail_left(picture.pixels, output, one) < 0.5}
            assert picture.hidden <= hidden, name
            assert self.model.hidden_by_people(picture) <= hidden or name in named, name
            assert FACE in hidden | picture.unsure or picture.is_kept or name in named, name
            assert self.is_behind or hidden ^ self.model.hidden(picture) <= picture.unsure, name
            self.done["hides checked"] += len(picture.hidden)
        for disk, files in list(self.left_behind.items())[-2:]:
            assert files_in(disk) == files


@pytest.mark.parametrize("seed", range(STEPS // STEPS_PER_HISTORY))
def test_the_published_pixels_follow_every_history(tmp_path, monkeypatch, seed):
    with without_workers():
        world = World(tmp_path, seed, monkeypatch)
        steps = world.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS_PER_HISTORY)
        for step in ("hide", *steps, "finish_job"):
            print(step)  # noqa: T201 (pytest shows the history of a failure)
            getattr(world, step)()
            world.check()
    assert world.done["hides checked"] > 0
