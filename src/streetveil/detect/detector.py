"""A model and settings, made ready to search pictures."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from streetveil.detect.content_filter import ContentFilter
from streetveil.detect.grid import BOX_CHANNELS
from streetveil.detect.model import DETECTOR, FLOAT_DETECTOR, GATE, LOWEST_SCORE, Model
from streetveil.detect.networks import GridDetector
from streetveil.detect.runtime import Device, Graph
from streetveil.detect.search import Searcher
from streetveil.errors import InputError, StreetveilError
from streetveil.kinds import ClassThresholds, Kind
from streetveil.settings import Settings

# Raise this with any change to views or merging: it outdates the candidates that users have stored.
_SEARCH_VERSION = 5
_GPU_BATCH = 16


@dataclass(frozen=True, eq=False)
class Detector:
    """Light to send to a worker, which loads the graphs when it first needs them."""

    model: Model
    settings: Settings
    device: Device = "cpu"
    threads: int = 1

    @property
    def thresholds(self) -> ClassThresholds:
        """By `Kind`, the score from which a candidate is redacted."""
        return self.settings.resolve_thresholds(self.model.card.thresholds_by_kind)

    @property
    def floor(self) -> float:
        """The score down to which candidates are kept."""
        return max(min(self.model.card.floor, *self.thresholds), LOWEST_SCORE)

    @cached_property
    def fingerprint(self) -> str:
        """Stands for everything that candidates depend on, apart from the picture."""
        model, card, settings = self.model, self.model.card, self.settings
        gate = (card.sha256[GATE], card.gate) if self._gated else None
        graphs = [one.card.sha256[self._graph(one)] for one in (model, model.second_look) if one]
        thresholds = tuple(card.thresholds.get(label) for label in card.classes)
        facts = (_SEARCH_VERSION, graphs, thresholds, card.size_penalty, self.floor, gate)
        choices = (settings.tone_mapping, settings.projection)
        return hashlib.sha256(repr((facts, choices)).encode()).hexdigest()[:16]

    @cached_property
    def searcher(self) -> Searcher:
        """The loaded graphs.

        Raises:
            StreetveilError: They are not a detector's, or the device is not there.
        """
        model, card, gate = self.model, self.model.card, None
        if self._gated and card.gate:
            gate = ContentFilter(
                self._loaded(model, GATE, 1, 1), card.gate.shrink, card.gate.threshold
            )
        return Searcher(
            self._network(model),
            self.floor,
            card.thresholds_by_kind,
            self.settings.tone_mapping,
            gate,
            batch=_GPU_BATCH if self.device == "cuda" else 1,
            larger=self._network(model.second_look) if model.second_look else None,
            size_penalty=card.size_penalty,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "searcher"}

    def _graph(self, model: Model) -> str:
        """A GPU is faster in float, for a model that has such a graph."""
        wants_float = self.device == "cuda" and FLOAT_DETECTOR in model.graphs
        return FLOAT_DETECTOR if wants_float else DETECTOR

    def _network(self, model: Model) -> GridDetector:
        kinds = tuple(Kind[label.upper()] for label in model.card.classes)
        strides_px, channels = model.card.strides_px, len(kinds) + BOX_CHANNELS
        graph = self._loaded(model, self._graph(model), len(strides_px), channels)
        return GridDetector(graph, kinds, strides_px)

    @property
    def _gated(self) -> bool:
        """On a GPU, the search costs less than the gate would."""
        return self.settings.gate and GATE in self.model.graphs and self.device == "cpu"

    def _loaded(self, model: Model, name: str, levels: int, channels: int) -> Graph:
        foreign = InputError(
            f"{model.folder / name}: not a graph that Streetveil can run. "
            "Use a model that `streetveil train` wrote."
        )
        try:
            graph = Graph(model.graphs[name], self.device, self.threads)
            shapes = [grid.shape[-1] for grid in graph(np.zeros((1, 64, 64, 3), np.uint8))]
        except StreetveilError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no base but this.
            raise foreign from error
        if shapes != [channels] * levels:
            raise foreign
        return graph
