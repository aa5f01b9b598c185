"""Scores a folder of edge maps, as `eval_bsds` does."""

from collections.abc import Collection
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import Declaration
from ppseg_repro.io.edge_truth import EDGE_TRUTH_SUFFIXES
from ppseg_repro.io.folders import list_files, some_of
from ppseg_repro.io.labels import LabelReader
from ppseg_repro.io.ownership import refuse_saving_among
from ppseg_repro.io.pairing import keyed_alike, match_files, without_stray_folders
from ppseg_repro.io.score_maps import SCORE_MAP_SUFFIXES, are_binary_masks, read_score_map
from ppseg_repro.log import note
from ppseg_repro.metrics.base import Result, Truth
from ppseg_repro.metrics.edges import EdgeScorer
from ppseg_repro.metrics.edges.checks import MapChecks
from ppseg_repro.scoring.cases import Case, Maps
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.run import Example, score


def score_edges(
    pred: str | Path,
    gt: str | Path,
    output: Output | None = None,
    maps: Maps | None = None,
    *,
    classes: Declaration | None = None,
    nms: bool | None = None,
    max_dist: float = 0.0075,
    thresholds: int = 99,
    workers: int | None = None,
) -> Result:
    """ODS, OIS and AP of a folder of edge maps.

    Args:
        pred: A folder, a file or a pattern.
        gt: The same for the truth: BSDS `.mat` files, or images.
        output: Where to save. By default nothing is written.
        maps: How the predictions are to be taken. They are never resized.
        classes: What the values of truth images mean.
        nms: While it is None, NMS is on and a map that looks already thinned is refused.
        max_dist: The tolerance, as a share of the diagonal.
        thresholds: How many evenly spaced thresholds are scored.
        workers: Threads. By default, one a core.
    """
    maps, labels = maps or Maps(), LabelReader("edges", None, classes)
    if maps.resize or maps.classes:
        raise UserError("Edge maps are probabilities at their truth's size.")
    protocol = EdgeScorer(nms is not False, max_dist, thresholds).protocol
    cases = _find_cases(Path(pred), Path(gt), maps.subset)
    if output:
        inputs = (path for case in cases for path in (case.prediction, case.truth))
        refuse_saving_among(inputs, output.folder)
        output.folder.mkdir(parents=True, exist_ok=True)
    checks = MapChecks(nms, maps.invert, maps.transpose)
    binary = are_binary_masks(case.prediction for case in cases)

    def load(case: Case) -> Example:
        truth = labels.truth(case.truth)
        protocol.check_size(truth, case.truth)
        edge_map = read_score_map(case.prediction, ones_are_white=binary)
        return Example(
            case.name, checks.oriented(edge_map, truth, case.prediction, case.truth), Truth(truth)
        )

    def attempt() -> Result:
        scorer = EdgeScorer(protocol.nms, max_dist, thresholds)
        notes = {"invert": bool(maps.invert), "transpose": bool(maps.transpose)}
        return score(
            scorer, cases, output, load=load, prediction=notes, workers=workers, count=len(cases)
        )

    return labels.settling([case.truth for case in cases], attempt)


def _find_cases(pred: Path, gt: Path, subset: bool) -> list[Case]:
    """Every truth with its map. As in MATLAB, the truth says which images make up the set."""
    truths, maps = without_stray_folders(
        list_files(gt, EDGE_TRUTH_SUFFIXES, [pred]), list_files(pred, SCORE_MAP_SUFFIXES, [gt])
    )
    if subset:
        true_names, map_names = keyed_alike(truths, maps)
        if common := {name: truths[name] for key, name in true_names.items() if key in map_names}:
            _note_unscored(truths.values(), common.values(), "truth files have no map")
            truths = common
    partners = match_files(truths, maps, allow_extra=True)
    _note_unscored(maps.values(), partners.values(), "maps have no truth")
    return [Case(name, path, truths[name]) for name, path in partners.items()]


def _note_unscored(files: Collection[Path], scored: Collection[Path], cause: str) -> None:
    if names := sorted(path.name for path in set(files) - set(scored)):
        note(f"{len(names)} of the {len(files)} {cause} and are not scored: {some_of(names)}")
