"""Run studies: train, predict, score and record each arm and seed, then write the results page."""

import argparse
from pathlib import Path

from ppseg_repro.cli.model_options import add_device_arguments
from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.studies.files import STUDIES, Study, read_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("studies", nargs="*", help="study files or bundled names (default: every bundled study)")
    add(
        "--budget",
        choices=["cpu", "full"],
        default="cpu",
        help="full runs the articles' own recipes, which need a GPU",
    )
    add("--arms", nargs="+", help="only these arms")
    add("--seeds", nargs="+", type=int, help="only these of the study's seeds")
    add("--save_dir", type=Path, default=Path("output/studies"), help="for checkpoints")
    add("--results_dir", type=Path, default=Path("results"), help="for records")
    add("--page", type=Path, help="the page to write (default: <results_dir>/results.md)")
    add("--page_only", action="store_true", help="write the page from the records; run nothing")
    add("--ship", type=Path, metavar="DIR", help="copy the carded arms' weights here, with cards")
    add_device_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ppseg_repro.studies.cards import ship_weights
    from ppseg_repro.studies.page import write_results_page

    names = args.studies or sorted(STUDIES.glob("*.yml"))
    studies = [read_study(name) for name in names]
    if not args.page_only:
        full = args.budget == "full"
        _run_studies([each.at_full_budget() if full else each for each in studies], args)
    page = args.page or args.results_dir / "results.md"
    write_results_page(studies, args.results_dir, page)
    print(f"Wrote {page}.")
    if args.ship:
        for path in ship_weights(studies, args.save_dir, args.results_dir, args.ship):
            print(f"Wrote {path}.")


def _run_studies(studies: list[Study], args: argparse.Namespace) -> None:
    arms = [arm for study in studies for arm in study.arms]
    if not arms:
        raise UserError("No arm of these studies names a 'full' config.")
    refuse_unknown(args.arms or (), arms, "an arm of these studies")
    seeds = {str(seed) for study in studies for seed in study.seeds}
    refuse_unknown(map(str, args.seeds or ()), seeds, "a seed of these studies")

    from ppseg_repro.backend.device import select_device
    from ppseg_repro.studies.runs import StudyRunner

    device = select_device(args.device, args.stock_kernels, args.threads)
    for study in studies:
        StudyRunner(study, device, args.save_dir, args.results_dir).run(
            [arm for arm in study.arms if arm in (args.arms or study.arms)],
            [seed for seed in study.seeds if seed in (args.seeds or study.seeds)],
        )
