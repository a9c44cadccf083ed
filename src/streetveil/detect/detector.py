"""A model and settings, made ready to search pictures."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect.gate import CAUTIOUS_GATE, Gate
from streetveil.detect.grid import BOX_CHANNELS
from streetveil.detect.looks import ViewCounts
from streetveil.detect.model import DETECTOR, FLOAT_DETECTOR, LOWEST_SCORE, VERIFIER, Model
from streetveil.detect.networks import GridDetector
from streetveil.detect.odds import expit
from streetveil.detect.runtime import Device, Graph
from streetveil.detect.scope import SearchScope
from streetveil.detect.search import Searcher
from streetveil.detect.verifier import Encoder, Verifier, read_head
from streetveil.errors import InputError, StreetveilError
from streetveil.geometry.sphere import Sphere
from streetveil.kinds import ClassThresholds, Kind
from streetveil.settings import Settings

# Raise this with any change to views or merging: it outdates the candidates that users have stored.
_SEARCH_VERSION = 13
_GPU_BATCH = 8


@dataclass(frozen=True, eq=False)
class Detector:
    """A model and its settings. It is cheap to pickle: a worker loads the graphs on first use."""

    model: Model
    settings: Settings
    device: Device = "cpu"
    threads: int = 1

    @property
    def thresholds(self) -> ClassThresholds:
        """By `Kind`, the score from which a candidate is redacted."""
        return self.settings.resolve_thresholds(self.model.card.thresholds_by_kind)

    @property
    def defaults(self) -> Mapping[Kind, float]:
        """The model's own threshold for each class that it finds."""
        card = self.model.card
        return {kind: card.thresholds_by_kind[kind] for kind in Kind if kind.label in card.classes}

    @property
    def floor(self) -> float:
        """The score down to which candidates are kept."""
        return max(
            min(self.model.card.floor, *(self.thresholds[kind] for kind in self.defaults)),
            LOWEST_SCORE,
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that candidates depend on, apart from the picture."""
        card, settings = self.model.card, self.settings
        models = filter(None, (self.model, self.model.second_look))
        graphs = [model.card.sha256[self._graph_name(model)] for model in models]
        graphs.append(card.sha256.get(VERIFIER, ""))
        thresholds = tuple(card.thresholds.get(label) for label in card.classes)
        facts = (_SEARCH_VERSION, graphs, thresholds, card.size_penalty, self.floor, self._gate)
        choices = (settings.tone_mapping, settings.projection, bool(self._gate and settings.gate))
        return hashlib.sha256(repr((facts, choices)).encode()).hexdigest()[:16]

    @cached_property
    def searcher(self) -> Searcher:
        """The searcher, with its graphs loaded.

        Raises:
            StreetveilError: The graphs are not a detector's, or the device is not available.
        """
        model, card = self.model, self.model.card
        head = read_head(model)
        return Searcher(
            self._load_network(model),
            self.floor,
            card.thresholds_by_kind,
            self.settings.tone_mapping,
            self._gate if self.settings.gate else None,
            batch=_GPU_BATCH if self.device == "cuda" else 1,
            large_network=self._load_network(model.second_look) if model.second_look else None,
            size_penalty=card.size_penalty,
            verifier=Verifier(Encoder(self.device, self.threads), head) if head else None,
            frame_gate=self._gate or CAUTIOUS_GATE,
        )

    def load(self) -> None:
        """Load the graphs now."""
        _ = self.searcher

    def search(
        self,
        rgb: NDArray[np.uint8],
        sphere: Sphere | None,
        view_counts: ViewCounts,
        scope: SearchScope,
    ) -> Candidates:
        """Find all candidates of an upright picture, highest score first."""
        return self.searcher.search(rgb, sphere, view_counts, scope)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "searcher"}

    def _graph_name(self, model: Model) -> str:
        """The graph file to run: on a GPU the floating-point one, if the model has it."""
        wants_float = self.device == "cuda" and FLOAT_DETECTOR in model.graphs
        return FLOAT_DETECTOR if wants_float else DETECTOR

    def _load_network(self, model: Model) -> GridDetector:
        kinds = tuple(Kind[label.upper()] for label in model.card.classes)
        strides_px, channels = model.card.strides_px, len(kinds) + BOX_CHANNELS
        graph = self._load_graph(model, self._graph_name(model), len(strides_px), channels)
        return GridDetector(graph, kinds, strides_px)

    @property
    def _gate(self) -> Gate | None:
        setting = self.model.gate
        return Gate(setting.shrink, float(expit(setting.threshold))) if setting else None

    def _load_graph(self, model: Model, name: str, levels: int, channels: int) -> Graph:
        unusable = InputError(
            f"{model.folder / name}: not a graph that Streetveil can run. "
            "Use a model that `streetveil train` wrote."
        )
        try:
            graph = Graph(model.graphs[name], self.device, self.threads)
            shapes = [grid.shape[-1] for grid in graph(np.zeros((1, 64, 64, 3), np.uint8))]
        except StreetveilError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            raise unusable from error
        if shapes != [channels] * levels:
            raise unusable
        return graph
