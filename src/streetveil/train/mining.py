"""Hard-negative mining: searching the backgrounds for the false boxes of the network in training.

Backgrounds hide real objects that nobody boxed, such as the plates of distant cars. Training
against those would teach the network to miss, so a second network checks every box.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.close_ups import CloseUp, Pyramid, cut_crop, search_close_ups
from streetveil.detect.model import DETECTOR, load_model
from streetveil.detect.networks import GridDetector, ViewDetector
from streetveil.detect.runtime import Graph
from streetveil.detect.search import Searcher
from streetveil.geometry import boxes
from streetveil.kinds import Kind
from streetveil.train.corpus import TrainingSet, measure_harm
from streetveil.train.mined_boxes import MinedBox, read_boxes, write_boxes, write_sheet
from streetveil.train.progress import Progress, Reporter
from streetveil.train.recipe import Recipe

_MIN_SCORE = 0.04
_CHECKING_MODEL, _MIN_REAL_SCORE = "large", 0.6
# A box that lies this much inside an ignore region of its class may be what the region is for.
_MAX_IGNORED_SHARE = 0.3
# One photo of leaves can give a hundred boxes, which all teach the same.
_MAX_BOXES_PER_PHOTO = 12


@dataclass(frozen=True)
class Miner:
    """Mines a recipe's backgrounds. Each round's tables stay in `folder`, for a resumed run."""

    recipe: Recipe
    sets: Sequence[TrainingSet]
    folder: Path
    threads: int
    report: Reporter

    def mine(self, number: int, make_graph: Callable[[], bytes]) -> None:
        """Add the boxes of one round to the sets. The graph is made only if a table is missing."""
        backgrounds = [dataset for dataset in self.sets if dataset.is_background]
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
                found.sort(key=lambda pair: -measure_harm(pair[0]))
                mined = [box for box, _ in found]
                if found:
                    write_sheet(table.with_suffix(".jpg"), mined, [rgb for _, rgb in found])
                write_boxes(table, mined)
            dataset.add_mined(read_boxes(table), photos)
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
    def _checker(self) -> ViewDetector:
        graph = load_model(_CHECKING_MODEL).graphs[DETECTOR]
        return GridDetector(Graph(graph, threads=self.threads))

    def _search_photo(
        self, searcher: Searcher, dataset: TrainingSet, index: int
    ) -> Iterator[tuple[MinedBox, NDArray[np.uint8]]]:
        """Yield the boxes outside a photo's ignore regions, each with a picture of it."""
        coco, rgb = dataset.coco, dataset.upright(index)
        found, rows = searcher.search(rgb, None), coco.rows_by_image[index]
        ignored_px = boxes.shared_areas(found.xyxy[:, None], coco.xyxy[rows])
        ignored_px = (ignored_px * (found.kind[:, None] == coco.kind[rows])).sum(1)
        found = found[ignored_px < _MAX_IGNORED_SHARE * boxes.areas(found.xyxy)]
        found = found[np.arange(len(found)) < _MAX_BOXES_PER_PHOTO]
        if not len(found):
            return
        pyramid = Pyramid.of(rgb, None)
        close_ups = [cut_crop(pyramid, xyxy) for xyxy in found.xyxy]
        is_real = np.array([Kind(kind).label not in dataset.choice.free_of for kind in found.kind])
        if doubtful := [close_ups[row] for row in np.flatnonzero(is_real)]:
            kinds = found.kind[is_real]
            second = search_close_ups(self._checker, doubtful, kinds, np.zeros_like(kinds))
            is_real[is_real] = second.score >= _MIN_REAL_SCORE
        for row, (x0, y0, x1, y1, score, kind) in enumerate(found.rows()):
            box = MinedBox(
                set=dataset.name,
                photo=coco.images[index].name,
                kind="face" if kind == Kind.FACE else "plate",
                x0=x0,
                y0=y0,
                x1=x1,
                y1=y1,
                score=score,
                verdict="real" if is_real[row] else "false",
            )
            yield box, _outline_hit(close_ups[row])


def _outline_hit(close_up: CloseUp) -> NDArray[np.uint8]:
    pixels = close_up.pixels.copy()
    x0, y0, x1, y1 = (close_up.xyxy + (-3, -3, 3, 3)).astype(int).tolist()
    cv2.rectangle(pixels, (x0, y0), (x1, y1), (0, 255, 0))
    return pixels
