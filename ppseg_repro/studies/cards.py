"""Ships a study's weights, each with a card."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from ppseg_repro.io.atomic import atomic_path, write_text
from ppseg_repro.reports.markdown import plain, table
from ppseg_repro.studies.files import WEIGHTS_FILE, Arm, Study
from ppseg_repro.studies.records import Run, finished_runs, score_name


def ship_weights(
    studies: Iterable[Study], save_dir: Path, results_dir: Path, folder: Path
) -> list[Path]:
    """Copy each finished, carded arm's weights (its first seed's), named after its config."""
    written = []
    for study in studies:
        for name, arm in study.arms.items():
            for run in finished_runs(study, name, results_dir)[:1]:
                weights = study.run_folder(save_dir, name, run.record["seed"]) / WEIGHTS_FILE
                if arm.card and weights.is_file():
                    written.append(folder / f"{Path(arm.config).stem}.safetensors")
                    with atomic_path(written[-1]) as temporary:
                        shutil.copyfile(weights, temporary)
                    write_text(written[-1].with_suffix(".md"), _card(arm, run))
    return written


def _card(arm: Arm, run: Run) -> str:
    scores = "; ".join(f"{score_name(each)} {run.score(each):.4f}" for each in arm.figures)
    rows = {
        **(arm.card or {}),
        **({"Copy of the data": " ".join(run.notes)} if run.notes else {}),
        "Score": f"On {len(run.result().names)} test images: {scores}.",
    }
    command = f"ppseg-repro predict -c {Path(arm.config).stem} --image_path photo.jpg"
    body = table(["", ""], ([plain(key), plain(text)] for key, text in rows.items()))
    return f"# {plain(arm.label)}\n\n{body}\n\n```\n{command}\n```\n"
