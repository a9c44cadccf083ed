"""A seeded mix of all that people do. After every step, each hide holds or its file is absent.

For a long run: STEPS=2000 scripts/test tests/pipeline/test_random_history.py
"""

import hashlib
import os
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest
from PIL import Image
from support import box, coco, detail_left, encoded, pixels_of, put, texture

from streetveil import Machines, Settings, blur_files, verify_files
from streetveil.decide.edits import Edit
from streetveil.files.storage import LocalPath
from streetveil.pipeline.engines.pool import Pool
from streetveil.pipeline.delivery import Delivery
from streetveil.review.editor import Editor
from streetveil.review.intake import make_appeal, receive_appeal
from streetveil.workspace.appeals import AppealLimits, Ruling

STEPS = int(os.environ.get("STEPS", "150"))
STEPS_PER_HISTORY = 50
BASE_WH, SIDE = (160, 120), 24
NO_LIMITS = AppealLimits(10**6, 10**6, 1, 10**6)


class Killed(BaseException):
    """Ends a step at one of its writes, as a kill would. No handler of the product catches it."""


class World:
    """The product's folders, and what people have hidden, by the number of each picture."""

    def __init__(self, root, seed, monkeypatch):
        self.root, self.random, self.numbers = root, random.Random(seed), count()
        self.folder, self.out, self.settings = root / "in0", root / "out", Settings()
        self.pictures, self.hides, self.tickets = {}, {}, {}
        # By name: the picture that an output shows, and its original's pixels.
        self.shown, self.writes_left, self.done = {}, None, Counter()
        stage = LocalPath.stage

        def deadly_stage(path):
            if self.writes_left is not None:
                self.writes_left -= 1
                if self.writes_left < 0:
                    raise Killed
            return stage(path)

        monkeypatch.setattr(LocalPath, "stage", deadly_stage)
        # Without worker processes, a step takes milliseconds. `test_resume` kills real ones.
        monkeypatch.setattr(
            Pool, "call", lambda pool, function, task, _: function(pool._context, task)
        )
        for _ in range(3):
            self.add()
        self.blur()

    def write(self, name, scale):
        pixels = texture(BASE_WH[0] * scale, BASE_WH[1] * scale, next(self.numbers))
        put(self.folder / name, encoded(pixels, "PNG"))
        self.shown.setdefault(name, []).append((self.pictures[name], pixels))

    def add(self):
        number = next(self.numbers)
        name = f"{self.random.choice(('', 'sub/'))}{number}.png"
        self.pictures[name], self.hides[number] = number, {}
        self.write(name, 1)

    def blur(self):
        sizes = {name: Image.open(self.folder / name).size for name in self.pictures}
        faces = [box(name, (0, 0, 20, 20)) for name in sizes]
        listed = coco(self.root / "found.json", sizes, faces)
        options = {"settings": self.settings, "machines": Machines(1), "prune": True}
        return blur_files(self.folder, self.out, detections=listed, **options)

    def published(self):
        """The editor, and the record of a file that a person can open."""
        delivery = Delivery.open(self.out)
        records = [
            r
            for r in delivery.records()
            if r.name in self.pictures and (self.out / r.name).exists()
        ]
        return Editor(delivery), self.random.choice(records) if records else None

    def place_on(self, record):
        """A box at the base size, and the same on a record's picture."""
        x, y = self.random.randrange(24, 130), self.random.randrange(24, 90)
        scale = record.size_wh[0] // BASE_WH[0]
        return (x, y, SIDE, SIDE), tuple(scale * value for value in (x, y, SIDE, SIDE))

    def save(self, editor, record, edit_set, edits):
        editor.save(record, [replace(edit_set, edits=tuple(edits))], "tester", False)

    def hide(self):
        editor, record = self.published()
        if record:
            own, (place, bbox) = editor.edit_sets(record)[0], self.place_on(record)
            self.save(
                editor, record, own, [*own.edits, Edit(action="hide", file=record.name, bbox=bbox)]
            )
            self.hides[self.pictures[record.name]][place, "file"] = True

    def hide_for_run(self):
        editor, record = self.published()
        if record:
            of_run, (place, _) = editor.edit_sets(record)[1], self.place_on(record)
            zone = Edit(action="hide", run=record.folder, bbox=place, size=BASE_WH)
            members = [r.name for r in editor.delivery.records() if r.folder == record.folder]
            self.save(editor, record, of_run, [*of_run.edits, zone])
            for name in set(members) & set(self.pictures):
                # Only the open file is painted at once. For the rest, the server was stopped.
                self.hides[self.pictures[name]][place, "run"] = name == record.name

    def unhide(self):
        editor, record = self.published()
        if record and (edit_set := self.random.choice(editor.edit_sets(record))).edits:
            edit, *rest = edit_set.edits
            boxes = {tuple(value / scale for value in edit.bbox) for scale in (1, 2, 3)}
            everyone = self.hides.values() if edit.run else [self.hides[self.pictures[record.name]]]
            for hides in everyone:
                for place in boxes:
                    hides.pop((place, edit_set.scope), None)
            self.save(editor, record, edit_set, rest)

    def appeal(self):
        editor, record = self.published()
        if record:
            place, bbox = self.place_on(record)
            request = make_appeal(record, "hide", bbox, None, None)
            ticket = receive_appeal(editor.delivery, request, "", NO_LIMITS)
            self.tickets[ticket] = self.pictures[record.name], place
            self.hides[self.pictures[record.name]][place, "appeal"] = True

    def reject(self):
        if self.tickets:
            ticket, (number, place) = self.tickets.popitem()
            self.hides[number].pop((place, "appeal"), None)
            Editor(Delivery.open(self.out)).rule(ticket, Ruling("open", "rejected"), "tester")

    def rename_folder(self):
        self.folder = self.folder.rename(self.root / f"in{next(self.numbers)}")

    def rename_file(self):
        old, new = self.random.choice(sorted(self.pictures)), f"{next(self.numbers)}.png"
        # A file that is both changed and renamed between two jobs is, to anyone, a new picture.
        record = Delivery.open(self.out).work.record(old)
        if record and record.sha256 == hashlib.sha256((self.folder / old).read_bytes()).hexdigest():
            (self.folder / old).rename(self.folder / new)
            self.pictures[new], self.shown[new] = self.pictures.pop(old), self.shown[old][-1:]

    def replace(self):
        name = self.random.choice(sorted(self.pictures))
        if (record := Delivery.open(self.out).work.record(name)) and record.input:
            self.write(name, self.random.choice((1, 2, 3)))

    def delete(self):
        if len(self.pictures) > 2:
            name = self.random.choice(sorted(self.pictures))
            (self.folder / name).unlink()
            del self.pictures[name]

    def change_settings(self):
        self.settings = Settings(
            style=self.random.choice(("mosaic", "solid")), dilation=self.random.random()
        )

    def lose_store(self):
        # What the store alone knew, and nobody was told is published, goes with it.
        for hides in self.hides.values():
            for key in [key for key, is_painted in hides.items() if not is_painted]:
                del hides[key]
        (self.root / "out.work/review.sqlite").unlink(missing_ok=True)
        self.tickets.clear()

    def finish_job(self):
        failed = {failure.name for failure in self.blur().failures}
        for name in set(self.pictures) - failed:
            self.hides[self.pictures[name]] = dict.fromkeys(self.hides[self.pictures[name]], True)
        # If a folder was renamed and wholly replaced, `verify` also names its old outputs.
        assert failed or not {finding.name for finding in self.verify().findings} & set(
            self.pictures
        )
        self.done["refusals"] += len(failed)

    def kill(self):
        action = self.random.choice((self.blur, self.blur, self.hide, self.appeal))
        self.writes_left = self.random.randrange(8 if action == self.blur else 3)
        with suppress(Killed):
            action()
        self.done["kills"] += self.writes_left < 0
        self.writes_left = None

    def verify(self):
        return verify_files(self.folder, self.out, machines=Machines(1))

    def check(self):
        """Every acknowledged hide is painted, and `verify` names each file that lacks any hide."""
        named = {finding.name for finding in self.verify().findings}
        for name, number in self.pictures.items():
            if not (self.out / name).exists():
                continue
            output = pixels_of(self.out / name)
            originals = [pixels for _, pixels in self.shown[name] if pixels.shape == output.shape]
            original = max(originals, key=lambda pixels: (pixels == output).sum())
            scale = output.shape[1] // BASE_WH[0]
            for (place, _), is_painted in self.hides[number].items():
                is_hidden = detail_left(original, output, [scale * value for value in place]) < 0.3
                assert is_hidden or (not is_painted and name in named), (name, place)
                self.done["hides checked"] += 1


@pytest.mark.parametrize("seed", range(STEPS // STEPS_PER_HISTORY))
def test_no_history_loses_a_hide(tmp_path, monkeypatch, seed):
    world = World(tmp_path, seed, monkeypatch)
    weights = {
        "finish_job": 6, "hide": 3, "hide_for_run": 1, "unhide": 2, "appeal": 2, "reject": 1,
        "rename_folder": 1, "rename_file": 2, "replace": 2, "add": 1, "delete": 1,
        "change_settings": 1, "lose_store": 0.5, "kill": 3,
    }  # fmt: skip
    for step in world.random.choices(list(weights), list(weights.values()), k=STEPS_PER_HISTORY):
        print(step)  # noqa: T201 (pytest shows the history of a failure)
        getattr(world, step)()
        world.check()
    assert world.done["hides checked"] > 0
