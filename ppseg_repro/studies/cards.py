"""Ships a study's weights, each with a card."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_text
from ppseg_repro.io.ownership import holding, refuse_foreign
from ppseg_repro.io.samples import file_digest
from ppseg_repro.log import note
from ppseg_repro.paths import WEIGHTS
from ppseg_repro.reports.markdown import plain, table
from ppseg_repro.studies.files import WEIGHTS_FILE, Study
from ppseg_repro.studies.records import Run, finished_runs, score_name
from ppseg_repro.weights.files import read_metadata, read_state, write_state

_COMMAND = "ppseg-repro predict"


def ship_weights(
    studies: Sequence[Study], save_dir: Path, results_dir: Path, folder: Path
) -> list[Path]:
    """Copy each finished, carded arm's weights (its first seed's), named after its config.

    Arms that share a config are named after their study and themselves.
    """
    carded = [(study, name) for study in studies for name, arm in study.arms.items() if arm.card]
    uses = Counter(Path(study.arms[name].config).stem for study, name in carded)
    written = []
    for study, name in carded:
        stem = Path(study.arms[name].config).stem
        path = folder / f"{stem if uses[stem] == 1 else f'{study.name}_{name}'}.safetensors"
        for run in finished_runs(study, name, results_dir)[:1]:
            weights = study.run_folder(save_dir, name, run.record["seed"]) / WEIGHTS_FILE
            if _are_scored_weights(weights, run):
                _ship(study, name, run, weights, path, results_dir)
                written.append(path)
            else:
                note(f"{weights} is not shipped: it is missing, or not what the record scored.")
    if not written:
        raise UserError("There is nothing to ship: no arm with a card has its record and weights.")
    return written


def shipped_threshold(study: Study, name: str, results_dir: Path) -> float | None:
    """The threshold that the arm's `threshold_from` chose on its held-out photos."""
    if not (source := study.arms[name].threshold_from):
        return None
    for run in finished_runs(study, source, results_dir):
        best = run.record["training"]["best_model"]
        if best["selected"]:
            return best.get("threshold") or best["scores"]["ods_threshold"]
    raise UserError(f"{name} takes its threshold from {source}, which has no validated run yet.")


def _are_scored_weights(weights: Path, run: Run) -> bool:
    if not weights.is_file() or read_metadata(weights).get("config") != run.record["config"]:
        return False
    scored = run.result().protocol["prediction"].get("weights")
    return not scored or scored["sha256"] == file_digest(weights).hex()


def _ship(study: Study, name: str, run: Run, weights: Path, path: Path, results_dir: Path) -> None:
    metadata = read_metadata(weights) | {"arm": f"{study.name}/{name}"}
    if threshold := shipped_threshold(study, name, results_dir):
        metadata["threshold"] = threshold

    def is_this_arm(shipped: Path) -> bool:
        earlier = read_metadata(shipped)
        return "threshold" in earlier and earlier.get("arm", metadata["arm"]) == metadata["arm"]

    job = f"--ship for {metadata['arm']}"
    refuse_foreign([path], is_this_arm, job, "folder")
    refuse_foreign([path.with_suffix(".md")], holding(_COMMAND), job, "folder")
    write_state(path, read_state(weights), metadata)
    write_text(path.with_suffix(".md"), card(study, name, run, path))


def card(study: Study, name: str, run: Run, weights: Path) -> str:
    """The page that goes with shipped weights."""
    arm = study.arms[name]
    scores = "; ".join(f"{score_name(each)} {run.score(each):.4f}" for each in arm.figures)
    rows = {
        **(arm.card or {}),
        **({"Copy of the data": " ".join(run.notes)} if run.notes else {}),
        "Score": f"On {len(run.result().names)} test images: {scores}.",
    }
    model = weights.stem if weights.parent.resolve() == WEIGHTS else weights.name
    source = "scan.nii.gz" if run.result().metric == "VolumeScorer" else "photo.jpg"
    command = f"{_COMMAND} --model_path {shlex.quote(model)} --image_path {source}"
    body = table(["", ""], ([plain(key), plain(text)] for key, text in rows.items()))
    return f"# {plain(arm.label)}\n\n{body}\n\n```\n{command}\n```\n"
