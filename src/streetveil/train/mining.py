"""Hard-negative mining: searching the backgrounds for the false boxes of the network in training.

Backgrounds hide real objects that nobody boxed, such as the plates of distant cars. Training
against those would teach the network to miss, so a second network checks every box.

False boxes alone also make the network forget the real objects that resemble them, such as dark
faces and foreign plates. So the objects that it finds on the same streets are rehearsed too.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.close_ups import CloseUp, Pyramid, cut_crop, search_close_ups
from streetveil.detect.model import DETECTOR, Model
from streetveil.detect.networks import GridDetector, ViewDetector
from streetveil.detect.runtime import Graph
from streetveil.detect.search import Searcher
from streetveil.geometry import boxes
from streetveil.kinds import Kind
from streetveil.train.corpus import TrainingSet, weigh_mined
from streetveil.train.mined_boxes import MinedBox, read_boxes, write_boxes, write_sheet
from streetveil.train.progress import Progress, Reporter
from streetveil.train.recipe import Recipe

_MIN_SCORE = 0.04
_MIN_REAL_SCORE = 0.6
# A box that lies this much inside an ignore region of its class may be what the region is for.
_MAX_IGNORED_SHARE = 0.3
# One photo of leaves can give a hundred boxes, which all teach the same.
_MAX_BOXES_PER_PHOTO = 12
_MAX_EXPECTED_PER_PHOTO, _MIN_EXPECTED_WIDTH_PX = 3, 12


@dataclass(frozen=True)
class Miner:
    """Mines a recipe's backgrounds. Each round's tables stay in `folder`, for a resumed run.

    Attributes:
        checker: The model that says which boxes look real. Without one, the searched graph does.
    """

    recipe: Recipe
    sets: Sequence[TrainingSet]
    checker: Model | None
    folder: Path
    threads: int
    report: Reporter

    def mine(self, number: int, make_graph: Callable[[], bytes]) -> None:
        """Add the boxes of one round to the sets. The graph is made only if a table is missing."""
        backgrounds = [dataset for dataset in self.sets if dataset.has_no_targets]
        total_weight = sum(dataset.choice.weight for dataset in backgrounds)
        plan = [
            (dataset, self._choose_photos(dataset, number, dataset.choice.weight / total_weight))
            for dataset in backgrounds
        ]
        searcher, done, total = None, 0, sum(len(photos) for _, photos in plan)
        for at, (dataset, photos) in enumerate(plan, 1):
            table = self.folder / f"round-{number}" / f"{at}-{dataset.name}.csv"
            if not table.exists():
                searcher = searcher or self._make_searcher(make_graph())
                found: list[tuple[MinedBox, NDArray[np.uint8]]] = []
                for count, index in enumerate(photos, done + 1):
                    found += self._search_photo(searcher, dataset, index)
                    self.report(Progress("mining", count, total, "photos"))
                found.sort(key=lambda one: (one[0].verdict == "expected", -weigh_mined(one[0])))
                mined = [box for box, _ in found]
                if found:
                    write_sheet(table.with_suffix(".jpg"), mined, [rgb for _, rgb in found])
                write_boxes(table, mined)
            dataset.add_mined(read_boxes(table, self.recipe.commercial), photos)
            done += len(photos)

    def _choose_photos(self, dataset: TrainingSet, number: int, share: float) -> list[int]:
        """Choose a set's share of a round's pixels, going on from where the last round ended."""
        images = dataset.coco.images
        megapixels = np.mean([max(np.prod(image.size_wh) / 1e6, 0.1) for image in images])
        count = min(int(self.recipe.mining_megapixels * share / megapixels) + 1, len(images))
        order = np.random.default_rng(self.recipe.seed).permutation(len(images))
        return [int(index) for index in np.roll(order, (1 - number) * count)[:count]]

    def _make_searcher(self, graph: bytes) -> Searcher:
        network = GridDetector(Graph(graph, threads=self.threads))
        return Searcher(network, _MIN_SCORE, (_MIN_SCORE,) * len(Kind), crowds=False)

    @cached_property
    def _checking_network(self) -> ViewDetector | None:
        if self.checker is None:
            return None
        return GridDetector(Graph(self.checker.graphs[DETECTOR], threads=self.threads))

    def _search_photo(
        self, searcher: Searcher, dataset: TrainingSet, index: int
    ) -> Iterator[tuple[MinedBox, NDArray[np.uint8]]]:
        """Yield a photo's mined boxes, each with a picture of it."""
        coco, rgb = dataset.coco, dataset.upright(index)
        found, rows = searcher.search(rgb, None), coco.rows_by_image[index]
        ignored_px = boxes.shared_areas(found.xyxy[:, None], coco.xyxy[rows])
        ignored_px = (ignored_px * (found.kind[:, None] == coco.kind[rows])).sum(1)
        is_allowed = ignored_px >= _MAX_IGNORED_SHARE * boxes.areas(found.xyxy)
        is_allowed |= dataset.choice.unlabelled
        wanted = np.flatnonzero(~is_allowed)[:_MAX_BOXES_PER_PHOTO].tolist()
        if self.recipe.teacher:
            is_clear = boxes.sizes(found.xyxy)[:, 0] >= _MIN_EXPECTED_WIDTH_PX
            wanted += np.flatnonzero(is_allowed & is_clear)[:_MAX_EXPECTED_PER_PHOTO].tolist()
        pyramid, lines = Pyramid.of(rgb, None), found.rows()
        for row in wanted:
            x0, y0, x1, y1, score, kind = lines[row]
            label: Literal["face", "plate"] = "face" if kind == Kind.FACE else "plate"
            close_up = cut_crop(pyramid, found.xyxy[row])
            may_be_real = is_allowed[row] or label not in dataset.choice.free_of
            network = self._checking_network or searcher.network
            is_real = may_be_real and _looks_real(network, close_up, kind)
            if is_real or not is_allowed[row]:
                box = MinedBox(
                    set=dataset.name,
                    photo=coco.images[index].name,
                    kind=label,
                    x0=x0,
                    y0=y0,
                    x1=x1,
                    y1=y1,
                    score=score,
                    verdict="expected" if is_allowed[row] else "real" if is_real else "false",
                    terms="commercial" if self.recipe.commercial else "",
                )
                yield box, _outline_hit(close_up)


def _looks_real(network: ViewDetector, close_up: CloseUp, kind: int) -> bool:
    seen = search_close_ups(network, [close_up], np.array([kind]), np.zeros(1, np.int64))
    return bool(seen.score[0] >= _MIN_REAL_SCORE)


def _outline_hit(close_up: CloseUp) -> NDArray[np.uint8]:
    pixels = close_up.pixels.copy()
    x0, y0, x1, y1 = (close_up.xyxy + (-3, -3, 3, 3)).astype(int).tolist()
    cv2.rectangle(pixels, (x0, y0), (x1, y1), (0, 255, 0))
    return pixels
