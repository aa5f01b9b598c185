"""Run studies: train, predict, score and record each arm and seed, then write the results page."""

import argparse
from pathlib import Path

from ppseg_repro.cli.model_options import add_device_arguments
from ppseg_repro.cli.process import prepare_for_paddle
from ppseg_repro.errors import UserError
from ppseg_repro.io.yaml_files import refuse_unknown
from ppseg_repro.paths import RESULTS
from ppseg_repro.studies.files import STUDIES, Study, read_study


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command's flags."""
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
    add(
        "--results_dir",
        type=Path,
        help="for records (default: results, or output/results in a clone)",
    )
    add("--page", type=Path, help="the page to write (default: <results_dir>/results.md)")
    add("--page_only", action="store_true", help="write the page from the records; run nothing")
    add("--ship", type=Path, metavar="DIR", help="copy the carded arms' weights here, with cards")
    add_device_arguments(parser)


def run(args: argparse.Namespace) -> None:
    """Do what the flags say."""
    from ppseg_repro.studies.page import check_page, write_results_page

    studies = [read_study(name) for name in args.studies or sorted(STUDIES.glob("*.yml"))]
    budgeted = [each.at_full_budget() if args.budget == "full" else each for each in studies]
    args.results_dir = args.results_dir or _default_results_dir(studies, args)
    page = args.page or args.results_dir / "results.md"
    check_page(page)
    if not args.page_only:
        _run_studies(budgeted, args)
    write_results_page(studies, args.results_dir, page)
    print(f"Wrote {page}.")
    if args.ship:
        from ppseg_repro.studies.cards import ship_weights

        for path in ship_weights(budgeted, args.save_dir, args.results_dir, args.ship):
            print(f"Wrote {path}.")


def _default_results_dir(studies: list[Study], args: argparse.Namespace) -> Path:
    """In a clone, `results` holds our records of the bundled studies. New runs go beside them."""
    usual, beside = Path("results"), Path("output/results")
    has_ours = usual.resolve() == RESULTS and any(
        each.folder.resolve() == STUDIES for each in studies
    )
    reads_ours = args.page_only and (args.page or not beside.is_dir())
    return beside if has_ours and not reads_ours else usual


def _run_studies(studies: list[Study], args: argparse.Namespace) -> None:
    arms = [arm for study in studies for arm in study.arms]
    if not arms:
        raise UserError("No arm of these studies names a 'full' config.")
    refuse_unknown(args.arms or (), arms, "an arm of these studies")
    seeds = {str(seed) for study in studies for seed in study.seeds}
    refuse_unknown(map(str, args.seeds or ()), seeds, "a seed of these studies")

    prepare_for_paddle()
    from ppseg_repro.backend.device import select_device
    from ppseg_repro.studies.runs import StudyRunner

    device = select_device(args.device, args.stock_kernels, args.threads)
    for study in studies:
        StudyRunner(study, device, args.save_dir, args.results_dir).run(
            [arm for arm in study.arms if arm in (args.arms or study.arms)],
            [seed for seed in study.seeds if seed in (args.seeds or study.seeds)],
        )
