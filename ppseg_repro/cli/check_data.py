"""Look for faults in a data set: pairing, sizes, label values, balance, inversion, duplicates."""

import argparse
from pathlib import Path

from ppseg_repro.errors import UserError
from ppseg_repro.io.atomic import write_text
from ppseg_repro.io.folders import list_files, refuse_saving_among
from ppseg_repro.io.images import read_photo
from ppseg_repro.io.labels import LABEL_SUFFIXES, TASKS, LabelReader
from ppseg_repro.io.list_files import read_list_file
from ppseg_repro.io.pairing import image_key
from ppseg_repro.io.samples import Sample, files_of, folder_samples
from ppseg_repro.reports.contact_sheet import Tile, labelled_thumbnail, write_contact_sheet
from ppseg_repro.reports.data_check import Report, Split, check_splits, describe_split

_TILES = 36
_FINDINGS_PRINTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--images", nargs="+", metavar="DIR", help="one folder for each split")
    source.add_argument("--lists", nargs="+", type=Path, metavar="FILE", help="PaddleSeg's lists")
    source.add_argument("-c", "--config", help="check this config's data sets (needs Paddle)")
    parser.add_argument("--masks", nargs="+", default=[], metavar="DIR", help="as many as --images")
    parser.add_argument("--dataset_root", help="where listed paths start (default: by the list)")
    parser.add_argument("--separator", default=" ", help="between the two names of a listed pair")
    parser.add_argument("--num_classes", type=int, default=2, help="background included")
    parser.add_argument("--ignore_255", action="store_true", help="even if most masks have no 1")
    parser.add_argument("--task", choices=TASKS, default="masks", help="how labels are read")
    parser.add_argument("--save_dir", type=Path, default=Path("output/check_data"))


def run(args: argparse.Namespace) -> None:
    if len(args.masks) != len(args.images or []):
        raise UserError("Give one --masks folder for each --images folder.")
    notes: list[str] = []
    unpaired: list[str] = []
    splits = _config_splits(args.config, notes) if args.config else _file_splits(args, unpaired)
    refuse_saving_among(
        (path for split in splits for path in files_of(split.samples)), args.save_dir
    )
    report = check_splits(splits)
    report.faults[:0] = unpaired
    summary = [describe_split(split, report) for split in splits] + notes
    tiles, legend = _tiles(report)
    text = "\n".join([*summary, *_findings(report), "", "Contact sheet:", *legend, ""])
    write_text(args.save_dir / "report.txt", text)
    if tiles:
        write_contact_sheet(args.save_dir / "contact_sheet.png", tiles)
    shown = "\n".join([*summary, *_findings(report, _FINDINGS_PRINTED)])
    print(shown.encode(errors="backslashreplace").decode())
    print(f"The whole report and a contact sheet are in {args.save_dir}")
    if report.faults:
        raise UserError(f"faults found: {len(report.faults)}")


def _config_splits(config: str, notes: list[str]) -> list[Split]:
    from ppseg_repro.recipes.recipe import Recipe  # Only a config needs Paddle.

    recipe = Recipe(config)
    splits: list[Split] = []
    for name in ("train", "val", "test"):
        if f"{name}_dataset" not in recipe.settings:
            continue
        data = recipe.dataset(name)
        if not hasattr(data, "samples"):
            raise UserError(f"{type(data).__name__} cannot be checked. Give its folders or lists.")
        notes += [note for note in data.notes() if note not in notes]
        splits.append(Split(name, data.samples, data.num_classes, data.read_photo, data.read_label))
    if not splits:
        raise UserError(f"{config} names no data set.")
    return splits


def _file_splits(args: argparse.Namespace, unpaired: list[str]) -> list[Split]:
    if args.lists:
        named = [
            (str(path), read_list_file(path, args.dataset_root or path.parent, args.separator))
            for path in args.lists
        ]
    else:
        folders = zip(args.images, args.masks, strict=True)
        named = [
            (images, _pairs_despite_faults(images, masks, unpaired)) for images, masks in folders
        ]
    everything = [sample for _, samples in named for sample in samples]
    reader = LabelReader(args.task, args.num_classes, args.ignore_255 or None).fitted_to(everything)
    reads = (lambda sample: read_photo(sample.image), lambda sample: reader.target(sample.label))
    return [Split(name, samples, args.num_classes, *reads) for name, samples in named]


def _pairs_despite_faults(images: str, masks: str, unpaired: list[str]) -> list[Sample]:
    """One stray file should not hide what is wrong with the others."""
    photos, labels = list_files(images), list_files(masks, LABEL_SUFFIXES)
    try:
        return folder_samples(images, masks, LABEL_SUFFIXES)
    except UserError as error:
        unpaired.append(str(error))
    by_key = {image_key(stem): path for stem, path in labels.items()}
    return [
        Sample(stem, path, by_key[image_key(stem)])
        for stem, path in photos.items()
        if image_key(stem) in by_key
    ]


def _findings(report: Report, most: int | None = None) -> list[str]:
    lines = []
    for kind, findings in (("fault", report.faults), ("warning", report.warnings)):
        lines += [f"{kind}: {finding}" for finding in findings[:most]]
        if most and len(findings) > most:
            lines.append(f"and {len(findings) - most} more {kind}s")
    return lines or ["No faults or warnings."]


def _tiles(report: Report) -> tuple[list[Tile], list[str]]:
    """Suspect samples, then others from all over the set; and each tile's file."""
    suspects = [entry for entry in report.entries if entry.sample in report.flags][: _TILES - 6]
    others = [entry for entry in report.entries if entry.sample not in report.flags]
    room = min(_TILES - len(suspects), len(others))
    chosen = suspects + [others[place * len(others) // room] for place in range(room)]
    tiles, legend = [], []
    for number, (split, sample, *_) in enumerate(chosen, 1):
        flag = report.flags.get(sample, "")
        picture = labelled_thumbnail(split.read_photo(sample), split.read_label(sample))
        tiles.append(Tile(picture, f"#{number} {flag} · {sample.name}", bool(flag)))
        legend.append(f"  #{number} {sample.image} {flag}".rstrip())
    return tiles, legend
