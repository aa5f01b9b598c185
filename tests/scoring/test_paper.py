"""From folders of maps to a paper's table, plot and sheet."""

import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image
from scipy import ndimage

from ppseg_repro.cli.main import run_command
from ppseg_repro.io.images import write_image

BLURS = {"sharp": 1, "soft": 3, "softer": 6}


def disc(index):
    rows, columns = np.indices((48, 64))
    return np.hypot(rows - 22, columns - 24 - 3 * index) < 10 + index


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Two saliency sets and an edge set, with three methods' maps. Gives a command's output."""
    monkeypatch.chdir(tmp_path)
    for dataset, indices in {"Discs": range(3), "More": range(3, 5), "Rims": range(3)}.items():
        for index in indices:
            truth = (
                disc(index) ^ ndimage.binary_erosion(disc(index))
                if dataset == "Rims"
                else disc(index)
            )
            write_image(f"data/{dataset}/gt/{index}.png", truth * np.uint8(255))
            write_image(f"data/{dataset}/photos/{index}.jpg", np.dstack([truth * np.uint8(90)] * 3))
            for method, blur in BLURS.items():
                soft = ndimage.gaussian_filter(np.roll(truth, blur // 2 * index, 1) * 1.0, blur)
                write_image(
                    f"maps/{method}/{dataset}/{index}.png", np.uint8(soft / soft.max() * 255)
                )
    suite = {
        "task": "saliency",
        "sets": {
            "Discs": "data/Discs/gt",
            "More": "data/More/gt",
            "Rims": {"gt": "data/Rims/gt", "task": "edges", "thresholds": 9},
        },
        "methods": {name: f"maps/{name}/{{set}}" for name in BLURS},
    }
    Path("suite.yml").write_text(yaml.safe_dump(suite))
    monkeypatch.setattr("ppseg_repro.scoring.output.plot_chart", lambda *_: None)
    monkeypatch.setattr("ppseg_repro.scoring.output.plot_pr_curves", lambda *_: None)

    def run(name, *flags, code=0):
        found, output = run_command(name, [*map(str, flags)]), "".join(capsys.readouterr())
        assert found == code, output
        return output

    return run


@pytest.fixture
def scored(run):
    run("eval_all", "suite.yml", "--save_dir", "scores")
    return run


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def edges(run, method, folder, *flags):
    run(
        "eval_bsds",
        "--pred",
        f"maps/{method}/Rims",
        "--gt",
        "data/Rims/gt",
        "--save_dir",
        folder,
        "--thresholds",
        9,
        *flags,
    )
    return folder


def test_only_what_changed_is_scored_again(run):
    def states():
        output = run("eval_all", "suite.yml", "--save_dir", "scores")
        return {job for job, state in re.findall(r"(.+): (\w+)", output) if state != "kept"}

    assert len(states()) == 9 and states() == set()
    before = metrics("scores/soft/More")["mae"]
    shutil.copy("maps/sharp/More/3.png", "maps/soft/More/3.png")
    assert states() == {"soft on More"} and metrics("scores/soft/More")["mae"] < before
    Path("suite.yml").write_text(
        Path("suite.yml").read_text().replace("thresholds: 9", "thresholds: 5")
    )
    Path("scores/sharp/Discs/metrics.json").unlink()
    assert states() == {"sharp on Discs", *(f"{name} on Rims" for name in BLURS)}
    run(
        "eval_saliency", "--pred", "maps/soft/Discs", "--gt", "data/Discs/gt", "--save_dir", "alone"
    )
    assert metrics("alone")["max_f"] == metrics("scores/soft/Discs")["max_f"]


def test_a_failure_or_missing_maps_stop_no_other_job(run):
    Path("maps/sharp/Discs/1.png").write_bytes(b"broken")
    shutil.rmtree("maps/soft/More")
    output = run("eval_all", "suite.yml", "--save_dir", "scores", code=1)
    assert (
        "1 of the jobs failed" in output and "1.png" in output and "soft on More: no maps" in output
    )
    assert len(list(Path("scores").rglob("metrics.json"))) == 7


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"methods": {"../up": "maps/soft/{set}"}}, "cannot hold a path"),
        ({"methods": {"a": "maps/soft/Discs"}}, "needs {set}"),
        ({"methods": {"a": {"pred": "maps/soft/{set}", "nmss": False}}}, "nmss"),
        ({"methods": {"a": {"pred": "maps/soft/{set}", "invert": "no way"}}}, "invert"),
        (
            {"methods": {"a": {"pred": "maps/soft/Rims", "sets": "Rims", "max_dist": "wide"}}},
            "max_dist",
        ),
        ({"task": "depth"}, "depth"),
        ({"sets": None}, "needs 'sets'"),
    ],
)
def test_a_wrong_suite_gets_one_message(change, cause, run):
    Path("suite.yml").write_text(
        yaml.safe_dump(yaml.safe_load(Path("suite.yml").read_text()) | change)
    )
    assert cause in run("eval_all", "suite.yml", "--save_dir", "scores", code=1)


def test_the_table_marks_the_best_two_of_each_column(scored):
    scored("table", "scores", "--output", "t.tex", "--keys", "mae", "s_measure", "ods")
    scored("table", "scores", "--output", "t.md", "--keys", "mae")
    scored("table", "scores", "--output", "t.csv")
    sharp, soft, softer = (metrics(f"scores/{name}/Discs") for name in BLURS)
    latex = Path("t.tex").read_text()
    assert (
        r"& \multicolumn{2}{c}{Discs} & \multicolumn{2}{c}{More} & \multicolumn{1}{c}{Rims}"
        in latex
    )
    assert rf"sharp & \textbf{{{sharp['mae']:.3f}}} & \textbf{{{sharp['s_measure']:.3f}}}" in latex
    assert (
        rf"soft & \underline{{{soft['mae']:.3f}}}" in latex
        and f"softer & {softer['mae']:.3f} &" in latex
    )
    assert f"| sharp | **{sharp['mae']:.3f}** |" in Path("t.md").read_text()
    rows = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert float(rows[1]["Discs max F"]) == pytest.approx(soft["max_f"], abs=1e-6)


def test_names_stay_text(scored):
    name = r"=A_1 & 5% [x](y) $\input{z}$|边"
    for suffix in ("tex", "md", "csv", "svg"):
        scored(
            "plot" if suffix == "svg" else "table",
            f"{name}=scores/soft/Discs",
            "--output",
            f"t.{suffix}",
        )
    assert (
        r"=A\_1 \& 5\% {[}x](y) \$\textbackslash{}input\{z\}\$\textbar{}边 &"
        in Path("t.tex").read_text()
    )
    assert r"| =A_1 & 5% \[x\](y) \$\\input{z}\$\|边 |" in Path("t.md").read_text()
    assert f"'{name}," in Path("t.csv").read_text()
    assert name[:-1].replace("&", "&amp;") in Path("t.svg").read_text()


def test_results_made_one_by_one_are_named_by_their_folders(run):
    for method in ("sharp", "soft"):
        for dataset in ("Discs", "More"):
            run(
                "eval_saliency",
                "--pred",
                f"maps/{method}/{dataset}",
                "--gt",
                f"data/{dataset}/gt",
                "--save_dir",
                f"s/{method}/{dataset}",
            )
    run("table", "s", "--output", "t.csv", "--keys", "mae")
    heading, *rows = csv.reader(Path("t.csv").read_text().splitlines())
    assert heading == ["Method", "Discs MAE", "More MAE"] and [row[0] for row in rows] == [
        "sharp",
        "soft",
    ]


@pytest.mark.parametrize(
    "flags",
    [
        ["--protocol", "ceval"],
        ["--protocol", "bsds_rcf"],
        ["--max_dist", "0.011"],
        ["--best_of", "maps/sharp/Rims"],
    ],
)
def test_protocols_are_never_mixed(flags, run):
    results = edges(run, "sharp", "a"), edges(run, "soft", "b", *flags)
    for command, output in (("table", "t.md"), ("plot", "p.pdf")):
        assert "different protocols" in run(command, *results, "--output", output, code=1)
    folders = "--pred", "maps/sharp/Rims", "--gt", "data/Rims/gt", "--thresholds", 9
    assert "different protocols" in run(
        "eval_bsds", *folders, "--save_dir", "c", "--overlay", "b", code=1
    )
    assert not any(Path(each).exists() for each in ("t.md", "p.pdf", "c/pr_curve.png"))


def test_sets_are_never_mixed(scored):
    assert "different data" in scored(
        "plot", "scores/soft/Discs", "scores/soft/More", "--output", "p.svg", code=1
    )
    Path("maps/soft/Rims/0.png").unlink()
    part = edges(scored, "soft", "part", "--subset")
    assert "only one has 0" in scored(
        "table", "scores/sharp/Rims", part, "--output", "t.md", code=1
    )


def test_two_tasks_on_one_set_share_a_table(run):
    run("eval_regions", "--pred", "data/Rims/gt", "--gt", "data/Rims/gt", "--save_dir", "r")
    run(
        "table",
        f"A={edges(run, 'sharp', 'e')}",
        "A=r",
        "--output",
        "t.csv",
        "--keys",
        "ods",
        "pri_ods",
    )
    heading, row = csv.reader(Path("t.csv").read_text().splitlines())
    assert (
        heading == ["Method", "Rims ODS", "Rims (region scores) PRI ODS"] and row[2] == "1.000000"
    )


def test_maps_thinned_by_their_authors_stand_beside_others(run):
    run("table", edges(run, "sharp", "a"), edges(run, "soft", "b", "--no_nms"), "--output", "t.md")
    assert "protocol bsds; bsds with nms False" in Path("t.md").read_text()


def test_matlabs_curves_go_only_with_their_set(run):
    for folder in ("included", "eval-NYUD"):
        Path(folder).mkdir()
        Path(folder, "Old_bdry_thr.txt").write_text("0.9 0.3 0.45\n0.6 0.6 0.6\n")
    Path("included/Old_bdry.txt").write_text("0.6 0.6 0.6 0.7 0.7 0.7 0.55")
    usual, wide = edges(run, "sharp", "a"), edges(run, "sharp", "b", "--protocol", "nyud")
    for sources, code in [
        ((usual, "included"), 0),
        ((wide, "eval-NYUD"), 0),
        ((usual, "eval-NYUD"), 1),
        ((wide, "included"), 1),
        (("included", "eval-NYUD"), 1),
        ((wide, "included", "--same_protocol"), 0),
        ((edges(run, "sharp", "c", "--protocol", "ceval"), "included"), 1),
    ]:
        run("plot", *sources, "--output", "p.svg", code=code)
    run("table", "included", "--output", "t.md")
    assert "| Old | 0.600 | 0.700 | 0.550 |" in Path("t.md").read_text()


@pytest.mark.parametrize("curve", ["pr", "f"])
def test_the_legend_is_sorted_and_nothing_is_scored_again(curve, scored):
    shutil.rmtree("maps")
    scored(
        "plot",
        "scores/softer/More",
        "Ours=scores/sharp/More",
        "scores/soft/More",
        "--curve",
        curve,
        "--output",
        "p.svg",
    )
    legend = re.findall(r"\[F=([\d.]+)\] (\w+)", Path("p.svg").read_text())
    assert [name for _, name in legend] == ["Ours", "soft", "softer"]
    assert legend[1][0] == f"{metrics('scores/soft/More')['max_f']:.3f}"


def test_bsds500s_plot_has_the_human_point(run):
    ours = Path(__file__).parents[2] / "results/best/hed_cbam_seed0/test"
    run("plot", ours, "--output", "bsds.svg")
    run("plot", edges(run, "sharp", "a"), "--output", "other.svg")
    assert (
        re.search(r"0.807. hed_cbam.*0.803. Human", Path("bsds.svg").read_text(), re.S)
        and "Human" not in Path("other.svg").read_text()
    )


SHEET = (
    "sheet",
    "--photos",
    "data/Discs/photos",
    "--gt",
    "data/Discs/gt",
    "--pred",
    "A=maps/sharp/Discs",
    "maps/softer/Discs",
)


@pytest.mark.parametrize(
    "output", ["t.md", "t.tex", "t.csv", "p.pdf", "p.svg", "p.png", "s.png", "s.jpg"]
)
def test_only_its_own_file_is_replaced_and_never_in_part(output, run, file_size_limit):
    run("eval_saliency", "--pred", "maps/soft/Discs", "--gt", "data/Discs/gt", "--save_dir", "a")
    command = *{"t": ("table", "a"), "p": ("plot", "a"), "s": SHEET}[output[0]], "--output", output
    Path(output).write_text("My paper")
    assert "--overwrite" in run(*command, code=1) and Path(output).read_text() == "My paper"
    run(*command, "--overwrite")
    run(*command)
    whole = Path(output).read_bytes()
    with file_size_limit(20):
        run(*command, code=1)
    assert Path(output).read_bytes() == whole and not list(Path().glob(".tmp*"))


def test_the_sheet_shows_the_chosen_images_or_the_most_different(run):
    assert run(*SHEET, "--rows", 2, "--output", "s.png").endswith(": 2, 1.\n")
    assert run(*SHEET, "--images", "0.jpg", "--output", "s.png").endswith(": 0.\n")
    sheet = np.array(Image.open("s.png").convert("L"))
    cells = [sheet[20:260:5, 6 + 326 * column :][:, :320:5] for column in range(4)]
    for cell, path in zip(
        cells[1:], ("data/Discs/gt", "maps/sharp/Discs", "maps/softer/Discs"), strict=True
    ):
        assert abs(cell - np.array(Image.open(f"{path}/0.png"), float)).mean() < 5
    assert "'9'" in run(*SHEET, "--images", 9, "--output", "s.png", code=1)
