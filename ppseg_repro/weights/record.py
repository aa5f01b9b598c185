"""What weights carry beside their tensors: all that prediction needs, and what they have seen."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ppseg_repro.io.images import reading
from ppseg_repro.weights import checkpoints
from ppseg_repro.weights.files import read_metadata

Settings = dict[str, Any]
"""A resolved config."""
Measure = Literal["retina", "photo"]


class Scale(NamedTuple):
    """How large the training photos were as the network saw them, in pixels."""

    measure: Measure
    """The retina's width, or the root of the photo's area."""
    lowest: float
    typical: float
    highest: float


class ScanPlan(NamedTuple):
    """How a network for volumes sees each scan."""

    spacing: tuple[float, ...]
    """Millimetres from inferior to superior, from posterior to anterior, and from left to right."""
    windows: tuple[tuple[float, ...] | None, ...]
    """Each channel's lowest and highest value, or None for z-scores."""
    label_values: tuple[int, ...]
    """What stands for each class in the user's files."""

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "ScanPlan":
        """From JSON's lists."""
        windows = tuple(each and tuple(each) for each in stored["windows"])
        return cls(tuple(stored["spacing"]), windows, tuple(stored["label_values"]))


@dataclass(frozen=True)
class TrainingData:
    """What a run settled about its data."""

    photos: frozenset[str] = frozenset()
    """The fingerprints of the training photos."""
    earlier_photos: frozenset[str] = frozenset()
    """Those that its starting weights were trained on."""
    val_sha256: str | None = None
    class_names: tuple[str, ...] | None = None
    white_level: int | None = None
    scale: Scale | None = None
    group_by: str | None = None
    scans: ScanPlan | None = None

    def stored(self) -> dict[str, Any]:
        """The form that JSON holds."""
        photos = {key: " ".join(sorted(getattr(self, key))) for key in ("photos", "earlier_photos")}
        parts = {"scale": self.scale, "scans": self.scans}
        return asdict(self) | {key: part and part._asdict() for key, part in parts.items()} | photos

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "TrainingData":
        """The reverse of `stored`."""
        values = {each.name: stored.get(each.name) for each in fields(cls)}
        converted = {
            **{key: frozenset(stored.get(key, "").split()) for key in ("photos", "earlier_photos")},
            "class_names": tuple(stored.get("class_names") or ()) or None,
            "scale": Scale(**stored["scale"]) if stored.get("scale") else None,
            "scans": ScanPlan.from_stored(stored["scans"]) if stored.get("scans") else None,
        }
        return cls(**values | converted)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Record:
    """Each part is None where the file does not have it, as other tools' files have none."""

    config: Settings | None = None
    threshold: float = 0.5
    data: TrainingData | None = None

    def stored(self) -> dict[str, Any]:
        """The form that JSON holds."""
        data = {"data": self.data.stored()} if self.data else {}
        return {"threshold": self.threshold, "config": self.config, **data}


def read_record(weights: Path) -> Record:
    """From a checkpoint's state, or from a weights file's own metadata."""
    if weights.suffix != ".safetensors" and (weights.parent / checkpoints.STATE).is_file():
        stored = checkpoints.read_checkpoint_state(weights.parent)
    else:
        stored = read_metadata(weights)
    with reading(weights, "weights with a record of their training"):
        data = TrainingData.from_stored(stored["data"]) if "data" in stored else None
        return Record(stored.get("config"), float(stored.get("threshold", 0.5)), data)
