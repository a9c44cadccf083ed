"""Stored candidates. The network can make them again, so the cache may be deleted at any time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from streetveil.decide.tracking import FrameCandidates
from streetveil.files.storage import StoragePath
from streetveil.workspace.frames import count_lines, read_frame_candidates, write_frame_candidates
from streetveil.workspace.records import SearchResult


@dataclass(frozen=True)
class Cache:
    """The results of searches, each under a key that names the content, model and settings."""

    folder: StoragePath

    def result(self, key: str) -> SearchResult | None:
        """Read a stored search, if it is complete."""
        result = SearchResult.load(self._file(key, ".json"))
        if result and result.frames and result.frames != count_lines(self._file(key)):
            return None
        return result

    def save_result(self, key: str, result: SearchResult) -> None:
        """Store a search. For a clip, call `save_frames` first."""
        self._file(key, ".json").write(result.to_bytes())

    def has_frames(self, key: str) -> bool:
        """Whether a clip's candidates are still there."""
        return self._file(key).stamp() is not None

    def frames(self, key: str, start: int = 0) -> Iterator[FrameCandidates]:
        """Read the candidates of each frame of a clip, from `start` on."""
        return read_frame_candidates(self._file(key), start)

    def save_frames(self, key: str, frames: Iterable[FrameCandidates]) -> int:
        """Store the candidates of a clip, and count its frames."""
        with self._file(key).stage() as path:
            return write_frame_candidates(path, frames)

    def _file(self, key: str, suffix: str = ".jsonl") -> StoragePath:
        return self.folder / f"{key[:2]}/{key}{suffix}"
