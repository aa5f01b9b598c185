"""What `check_data` prints and saves."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ppseg_repro.io.atomic import write_text
from ppseg_repro.io.folders import some_of
from ppseg_repro.io.ownership import holding, recognises, refuse_foreign, refuse_saving_among
from ppseg_repro.io.photos import as_bytes
from ppseg_repro.io.samples import files_of
from ppseg_repro.io.scans import Scan
from ppseg_repro.reports.contact_sheet import (
    Tile,
    labelled_thumbnail,
    outlined_thumbnail,
    write_contact_sheet,
)
from ppseg_repro.scoring.data_check import Report, Split

_TILES = 36
_LEGEND = "\n\nContact sheet:\n"


def summary(report: Report, most: int | None = None) -> str:
    """Each split's sizes, label values and class balance, and at most `most` findings of a kind."""
    lines = [_describe(split, report) for split in report.splits] + report.notes
    for kind, findings in (("fault", report.faults), ("warning", report.warnings)):
        lines += [f"{kind}: {finding}" for finding in findings[:most]]
        if most and len(findings) > most:
            lines.append(f"and {len(findings) - most} more {kind}s")
    return "\n".join(lines + ["No faults or warnings."] * (not report.faults + report.warnings))


def save_report(report: Report, folder: Path) -> None:
    """Write report.txt and contact_sheet.png."""
    text, sheet = folder / "report.txt", folder / "contact_sheet.png"
    refuse_saving_among((path for each in report.splits for path in files_of(each.samples)), folder)
    refuse_foreign([text, sheet], lambda _: recognises(holding(_LEGEND), text), "check_data")
    tiles, legend = _tiles(report)
    write_text(text, summary(report) + _LEGEND + "".join(f"{line}\n" for line in legend))
    if tiles:
        write_contact_sheet(sheet, tiles, report.splits[0].class_names)
    else:
        sheet.unlink(missing_ok=True)


def _describe(split: Split, report: Report) -> str:
    entries = [entry for entry in report.entries if entry.split is split]
    heading = f"{split.name}: {len(split.samples)} pairs"
    if not entries:
        return heading
    pixels = np.sum([entry.pixels for entry in entries], axis=0)
    shares = zip(split.class_names, pixels / max(np.sum(pixels), 1), strict=True)
    spacings = _tally([_sides(entry.spacing) for entry in entries])
    return (
        f"{heading}\n"
        f"  sizes         {_tally([_sides(entry.size) for entry in entries])}\n"
        + f"  spacings, mm  {spacings}\n"
        * bool(entries[0].spacing)
        + f"  label values  {_tally([entry.values for entry in entries])}\n"
        f"  classes       {', '.join(f'{name}: {share:.2%}' for name, share in shares)}"
    )


def _sides(lengths: Sequence[float]) -> str:
    return "×".join(f"{each:g}" for each in lengths[::-1])


def _tally(kinds: list[str]) -> str:
    return some_of(f"{kind} in {count}" for kind, count in Counter(kinds).most_common())


def _tiles(report: Report) -> tuple[list[Tile], list[str]]:
    """Suspect samples, then others from all over the set; and each tile's file."""
    suspects = [entry for entry in report.entries if entry.sample in report.flags][: _TILES - 6]
    others = [entry for entry in report.entries if entry.sample not in report.flags]
    room = min(_TILES - len(suspects), len(others))
    chosen = suspects + [others[place * len(others) // room] for place in range(room)]
    tiles, legend = [], []
    for number, (split, sample, *_) in enumerate(chosen, 1):
        flag = report.flags.get(sample, "")
        image, label = split.read_photo(sample), split.read_label(sample)
        if isinstance(image, Scan):
            picture = outlined_thumbnail(image, label)
        else:
            picture = labelled_thumbnail(as_bytes(image), label)
        tiles.append(Tile(picture, f"#{number} {flag} {sample.name}", bool(flag)))
        legend.append(f"  #{number} {sample.image} {flag}".rstrip())
    return tiles, legend
