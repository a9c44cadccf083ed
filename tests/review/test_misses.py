"""Which places are listed as likely misses, in which order, and what a verdict does."""

import shutil

import pytest
from media.clips import write_clip
from PIL import Image
from support import box, detail_left, put, texture
from web.listeners import FACE, PLAIN, WEAK

from streetveil import demo
from streetveil.detect.model import load_model
from streetveil.errors import ConflictError
from streetveil.kinds import Kind
from streetveil.media.decoding import decode_upright
from streetveil.pipeline.delivery import Delivery
from streetveil.review import queue
from streetveil.review.edit_sets import StoredEdits, change_file_edits
from streetveil.review.editor import Editor
from streetveil.review.miss_queue import MissQueue
from streetveil.review.second_opinions import ask_opinion, load_searcher
from streetveil.workspace.backup import back_up_store, restore_store
from streetveil.workspace.queue_files import Opinion, QueueFiles
from streetveil.workspace.records import ModelName
from streetveil.workspace.sign_offs import SignOff, add_sign_off

A, B = "run/a.jpg", "run/b.png"


def read_misses(editor):
    return MissQueue(editor.delivery, editor.queue.read(fresh=True))


def list_open(editor):
    return [(file.risk.name, miss) for file, miss in read_misses(editor).list_open(100)]


def holds(outer, inner):
    return all(
        outer[axis] <= inner[axis]
        and inner[axis] + inner[axis + 2] <= outer[axis] + outer[axis + 2]
        for axis in (0, 1)
    )


@pytest.fixture
def editor(job):
    return Editor(Delivery.open(job.out))


def test_the_likeliest_and_most_identifiable_come_first_across_files(job, editor):
    tiny, too_small = (280, 200, 10, 12), (10, 200, 6, 8)
    job.detect(
        box(A, FACE, score=0.9),
        box(A, (42, 42, 44, 50), score=0.45),
        box(A, PLAIN, score=0.1),
        box(A, tiny, score=0.45),
        box(A, too_small, score=0.45),
        box(B, WEAK, score=0.4),
        box(B, (202, 62, 40, 48), score=0.3),
    )
    found = list_open(editor)
    assert [name for name, _ in found] == [B, A, A]
    assert all(map(holds, (miss.bbox for _, miss in found), (WEAK, PLAIN, tiny)))


def test_what_a_mask_covers_is_no_miss(job, editor):
    mask = Image.new("L", (320, 240))
    mask.paste(255, (190, 50, 250, 120))
    mask.save(job.root / "mask.png")
    (job.root / "in/pano.jpg").unlink()
    (job.root / "config.toml").write_text('threshold = 0.5\nmask = "mask.png"')
    job.detect(box(A, WEAK, score=0.4), box(A, PLAIN, score=0.2))
    ((_, miss),) = list_open(editor)
    assert holds(miss.bbox, PLAIN)


def test_a_hide_is_painted_can_be_undone_and_reopens_if_the_editor_deletes_it(job, editor):
    ((_, miss),) = list_open(editor)
    for state in ("hidden", "open", "hidden"):
        read_misses(editor).judge([miss.id], state, "first")
        # It counts at once, and still does when the file has been written again.
        for _ in range(2):
            progress = read_misses(editor).measure_progress()
            assert (progress.hidden, progress.looked_percent) == ((1, 100), (0, 0))[state == "open"]
            editor.updater.update(A)
        assert job.is_hidden(A, WEAK) == (state == "hidden")

    read_misses(editor).judge([miss.id], "dismissed", "second")
    assert read_misses(editor).measure_progress().hidden == 1
    record = editor.record(A)
    edits = StoredEdits(editor.delivery, record).file.edits
    change_file_edits(editor.delivery, record, "second", deleted=edits)
    editor.updater.update(A)
    assert [one.id for _, one in list_open(editor)] == [miss.id]


def test_progress_is_weighted_by_harm_and_a_dismissal_lasts_only_for_its_picture(job, editor):
    found = [box(A, WEAK, score=0.45), box(B, WEAK, score=0.05)]
    job.detect(*found)
    back_up_store(editor.delivery.store, job.root / "no-verdicts.sqlite")
    (_, strong), (_, faint) = list_open(editor)
    read_misses(editor).judge([strong.id], "dismissed", "first")
    assert 80 < read_misses(editor).measure_progress().looked_percent < 100
    job.blur()
    assert [miss.id for _, miss in list_open(editor)] == [faint.id]
    add_sign_off(editor.delivery.store, editor.record(B), SignOff("first"))
    assert list_open(editor) == []

    restore_store(editor.delivery.work, job.root / "no-verdicts.sqlite", overwrite=True)
    assert len(list_open(editor)) == 2
    stale = read_misses(editor)
    job.enlarge(A)
    with pytest.raises(ConflictError, match="Load the page again"):
        stale.judge([strong.id], "hidden", "first")


def test_a_second_opinion_adds_its_finds_and_bodies_with_no_face_or_plate(job, editor):
    job.detect(box(A, FACE, score=0.9))
    with_face, without, car = (20, 35, 110, 235), (120, 20, 180, 230), (185, 120, 320, 230)
    bodies = [
        (*with_face, 0.9, Kind.PERSON),
        (*without, 0.9, Kind.PERSON),
        (*car, 0.9, Kind.VEHICLE),
    ]
    faces = [(25, 25, 105, 110, 0.9, Kind.FACE), (250, 20, 290, 70, 0.2, Kind.FACE)]
    stored, record = QueueFiles(editor.delivery.work), editor.record(A)
    assert list_open(editor) == []
    for searcher, rows in (("bodies", bodies), ("large", faces)):
        stored.save_opinion(searcher, record, Opinion(candidates=rows, thresholds=(0.1,) * 4))
    face, person, vehicle = (miss for _, miss in list_open(editor))
    assert (face.cause, person.cause, vehicle.cause) == ("weak", "person", "vehicle")
    assert holds(face.bbox, (250, 20, 40, 50))
    assert holds(person.bbox, (135, 22, 30, 35))
    assert holds(vehicle.bbox, (230, 190, 45, 15))
    assert A not in editor.queue.read().list_unsearched("large")


@pytest.mark.parametrize(
    ("terms", "spared"),
    [
        (load_model("open").terms, {A}),
        ("MIT", {A}),
        ("The licences of the data, listed here, may apply to these weights.", {A}),
        (load_model("standard").terms, set()),
    ],
)
def test_the_larger_model_stays_away_from_photos_redacted_under_other_terms(editor, terms, spared):
    records, record = editor.delivery.work.records, editor.record(A)
    model = ModelName(name="ours", sha256="0" * 64, terms=terms)
    records.save(record.model_copy(update={"model": model}))
    snapshot = editor.queue.read(fresh=True)
    by_bodies, by_large = (set(snapshot.list_unsearched(name)) for name in ("bodies", "large"))
    assert by_bodies - by_large == spared
    assert snapshot.count_without_opinion() == len(snapshot.files)


def test_the_larger_model_finds_a_face_that_the_job_never_saw(job, editor):
    shutil.rmtree(job.root / "in")
    demo.write_demo(job.root / "in")
    job.detect(sizes={"street.jpg": demo.SIZE_WH})
    record, work = editor.record("street.jpg"), editor.delivery.work
    photo = editor.delivery.output(record), work.areas_of(record)
    QueueFiles(work).save_opinion("large", record, ask_opinion(load_searcher("large"), photo))
    x0, y0, x1, y1 = demo.FACE_XYXY
    first = [miss.bbox for name, miss in list_open(editor) if name == "street.jpg"][:2]
    assert any(holds(bbox, (x0, y0, x1 - x0, y1 - y0)) for bbox in first)


def test_a_clip_lists_each_weak_object_once_and_each_gap_and_hides_them_throughout(job, editor):
    write_clip(job.root / "in/clip.mp4", [texture()] * 24)
    (job.root / "config.toml").write_text("threshold = 0.5\n[video]\nbridge_s = 0")
    found = [box("clip.mp4", FACE, score=0.9, frame=at) for at in (0, 1, 2, 21, 22, 23)]
    found += [box("clip.mp4", WEAK, score=0.3, frame=at) for at in range(6, 15, 2)]
    job.detect(*found, sizes={"clip.mp4": (320, 240)})
    misses = {miss.cause: miss for _, miss in list_open(editor)}
    assert sorted(misses) == ["gap", "weak"]
    assert len(list_open(editor)) == 2

    def detail(frame, xywh):
        record = editor.record("clip.mp4")
        paths = editor.delivery.original(record), editor.delivery.output(record)
        return detail_left(*(decode_upright(path, frame) for path in paths), xywh)

    assert detail(11, FACE) > 0.7
    read_misses(editor).judge([miss.id for miss in misses.values()], "hidden", "first")
    editor.updater.update("clip.mp4")
    assert max(detail(at, xywh) for at in (6, 11, 14) for xywh in (FACE, WEAK)) < 0.15
    assert detail(22, WEAK) > 0.7
    assert read_misses(editor).measure_progress().hidden == 2


def test_a_long_queue_is_read_in_the_background_and_then_from_its_summaries(job, monkeypatch):
    monkeypatch.setattr(queue, "_SHORT", 2)
    first = queue.Queue(delivery := Delivery.open(job.out))
    with first._lock:
        assert (first.peek().unread, first.peek().files) == (1, [])
    whole = first.read()
    assert (whole.unread, len(whole.files), len(whole.misses)) == (0, 4, 1)

    with monkeypatch.context() as patch:
        patch.setattr(queue, "_summarise", None)
        again = queue.Queue(delivery).read()
    assert (again.ranked, list(again.misses)) == (whole.ranked, list(whole.misses))

    job.detect(box(B, PLAIN, score=0.4))
    summaries = job.work / "queue.jsonl"
    for text in (summaries.read_text(), summaries.read_text()[:300], "[1]\n"):
        put(summaries, text)
        ((file, _),) = queue.Queue(delivery).read().misses.values()
        assert file.risk.name == B
