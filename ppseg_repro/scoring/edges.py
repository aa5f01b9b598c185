"""Scores a folder of edge maps, as `eval_bsds` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ppseg_repro.errors import UserError
from ppseg_repro.io.classes import Declaration
from ppseg_repro.io.edge_truth import EDGE_TRUTH_SUFFIXES
from ppseg_repro.io.folders import list_files
from ppseg_repro.io.labels import LabelReader
from ppseg_repro.io.pairing import match_files
from ppseg_repro.io.score_maps import SCORE_MAP_SUFFIXES, are_binary_masks, read_score_map
from ppseg_repro.io.segmentations import holds, read_segmentations
from ppseg_repro.metrics.base import Result, Truth
from ppseg_repro.metrics.edges import EdgeScorer
from ppseg_repro.metrics.edges.checks import MapChecks
from ppseg_repro.metrics.edges.protocol import choose_protocol, looks_like_nyud
from ppseg_repro.metrics.edges.scorer import Annotators, Candidates
from ppseg_repro.scoring.cases import (
    Case,
    Maps,
    cases_of_truth,
    refuse_saving_among_cases,
    set_name,
)
from ppseg_repro.scoring.output import Output
from ppseg_repro.scoring.run import Example, score


def score_edges(
    pred: str | Path,
    gt: str | Path,
    output: Output | None = None,
    maps: Maps | None = None,
    *,
    classes: Declaration | None = None,
    protocol: str | None = None,
    best_of: Sequence[str | Path] = (),
    workers: int | None = None,
    **settings: Any,
) -> Result:
    """ODS, OIS, AP and crispness of a folder of edge maps, `ucm2` files or `segs` files.

    Args:
        pred: A folder, a file or a pattern.
        gt: The same for the truth: BSDS `.mat` files, or images.
        output: Where to save. By default nothing is written.
        maps: How the predictions are to be taken. They are never resized.
        classes: What the values of truth images mean.
        protocol: The name of published settings. By default "nyud" for NYUD's truth, else "bsds".
        best_of: More folders of maps. The truth picks the best for each image and threshold.
        workers: Threads. By default, one a core.
        **settings: Changes to the protocol, as `EdgeScorer` takes them. While `nms` is None, a map
            that looks already thinned is refused.
    """
    maps, labels = maps or Maps(), LabelReader("edges", None, classes)
    if maps.resize or maps.classes:
        raise UserError("Edge maps are probabilities at their truth's size.")
    choose_protocol(protocol, **settings)  # A wrong setting is named before any file is read.
    cases = cases_of_truth(Path(pred), Path(gt), EDGE_TRUTH_SUFFIXES, maps.subset)
    first = {case.name: case.prediction for case in cases}
    sources = [first] + [
        match_files(first, list_files(each, SCORE_MAP_SUFFIXES), allow_extra=True)
        for each in best_of
    ]
    for files in sources:
        refuse_saving_among_cases(
            [case._replace(prediction=files[case.name]) for case in cases], output
        )
    if output:
        output.folder.mkdir(parents=True, exist_ok=True)
    are_segs = not best_of and holds(cases[0].prediction, "segs")
    binary = [not are_segs and are_binary_masks(files.values()) for files in sources]

    def attempt() -> Result:
        scorer = _scorer(cases[0], labels, protocol, settings)
        checks = MapChecks(scorer.protocol, settings.get("nms"), maps.invert, maps.transpose)

        def load(case: Case) -> Example:
            truth = labels.truth(case.truth)
            scorer.protocol.check_size(truth, case.truth)
            if are_segs:
                return Example(case.name, read_segmentations(case.prediction), Truth(truth))
            found = [
                checks.oriented(
                    read_score_map(files[case.name], is_binary), truth, files[case.name], case.truth
                )
                for files, is_binary in zip(sources, binary, strict=True)
            ]
            return Example(case.name, Candidates(found) if best_of else found[0], Truth(truth))

        notes = {
            "dataset": set_name(gt),
            "invert": bool(maps.invert),
            "transpose": bool(maps.transpose),
        }
        return score(
            scorer, cases, output, load=load, prediction=notes, workers=workers, count=len(cases)
        )

    return labels.settling([case.truth for case in cases], attempt)


def score_annotators(
    gt: str | Path,
    output: Output | None = None,
    *,
    protocol: str | None = None,
    workers: int | None = None,
    **settings: Any,
) -> Result:
    """The human score: each annotator against the others, with all counts pooled."""
    cases = [Case(name, path, path) for name, path in list_files(gt, EDGE_TRUTH_SUFFIXES).items()]
    refuse_saving_among_cases(cases, output)
    labels = LabelReader("edges")
    return score(
        _scorer(cases[0], labels, protocol, settings),
        cases,
        output,
        load=lambda case: Example(case.name, Annotators(), Truth(labels.truth(case.truth))),
        prediction={"dataset": set_name(gt), "method": "Human"},
        workers=workers,
        count=len(cases),
    )


def _scorer(
    first: Case, labels: LabelReader, protocol: str | None, settings: dict[str, Any]
) -> EdgeScorer:
    is_open = protocol is None and settings.get("max_dist") is None
    is_nyud = is_open and looks_like_nyud(first.name, labels.truth(first.truth).shape)
    return EdgeScorer(protocol="nyud" if is_nyud else protocol, **settings)
