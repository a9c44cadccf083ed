"""What a round of labelling will cost."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass

from streetveil.errors import UsageError
from streetveil.workspace.rounds import BLIND_SHARE, Entry


@dataclass(frozen=True)
class LabellingSpeed:
    """A wage in dollars, and seconds per task. `checking` is the share added to time on boxes."""

    hourly: float = 22.0
    scan_tile_s: float = 6.0
    scan_panorama_s: float = 240.0
    draw_s: float = 7.0
    correct_s: float = 1.2
    checking: float = 0.4


@dataclass(frozen=True)
class Quote:
    """One way to label a round's objects."""

    way: str
    hours: float
    cost: float


def price_round(
    tiles: float, boxes: float, proposed: float, panoramas: float, pace: LabellingSpeed
) -> list[Quote]:
    """Price labelling tiles with proposals, tiles without them, and whole panoramas if given."""
    figures = (tiles, boxes, proposed, panoramas, *astuple(pace))
    if not all(0 <= figure <= 1e12 for figure in figures):
        raise UsageError("counts, times and the wage cannot be negative. Correct them.")
    proposed = min(proposed, boxes)
    drawing_s = (1 + pace.checking) * pace.draw_s
    correcting_s = (1 + pace.checking) * pace.correct_s
    unaided_s = tiles * pace.scan_tile_s + boxes * drawing_s
    aided_s = unaided_s - proposed * (drawing_s - correcting_s) + BLIND_SHARE * unaided_s
    seconds = {
        f"tiles with proposals, {BLIND_SHARE:.0%} also blind": aided_s,
        "tiles, all drawn": unaided_s,
    }
    if panoramas:
        seconds["whole panoramas, all drawn"] = panoramas * pace.scan_panorama_s + boxes * drawing_s
    return [Quote(way, secs / 3600, secs / 3600 * pace.hourly) for way, secs in seconds.items()]


def measure_round(entries: Sequence[Entry], proposed_share: float) -> tuple[int, float, int, int]:
    """Count a round's tiles, likely objects, proposals and panoramas, for `price_round`."""
    proposals = sum(proposal.is_sure for entry in entries for proposal in entry.tile.proposals)
    panoramas = {(entry.tile.name, entry.tile.frame) for entry in entries if entry.tile.wraps}
    return len(entries), proposals / (proposed_share or 1), proposals, len(panoramas)
