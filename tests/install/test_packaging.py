"""What can be seen without installing. `.ci/run` installs the package for real."""

import subprocess
import sys
import zipfile
from email import message_from_bytes
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from ppseg_repro.cli.main import COMMANDS

CHECKOUT = Path(__file__).resolve().parents[2]
PLAIN = {
    "imagecodecs",
    "pycocotools",
    "matplotlib",
    "nibabel",
    "numba",
    "numpy",
    "pillow",
    "pyyaml",
    "scikit-image",
    "scipy",
    "tqdm",
}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    hatch = pytest.importorskip("hatchling.builders.wheel")
    builder = hatch.WheelBuilder(str(CHECKOUT))
    (path,) = builder.build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    with zipfile.ZipFile(path) as archive:
        yield archive


def metadata_file(wheel, name):
    return wheel.read(next(each for each in wheel.namelist() if each.endswith(f"-info/{name}")))


def requirements(wheel, extra=""):
    lines = message_from_bytes(metadata_file(wheel, "METADATA")).get_all("Requires-Dist")
    parsed = map(Requirement, lines)
    return [each for each in parsed if not each.marker or each.marker.evaluate({"extra": extra})]


def test_wheel_holds_the_code_configs_and_weights_and_nothing_else(wheel):
    bundled = [
        path
        for name in ("configs", "results", "weights")
        for path in (CHECKOUT / name).rglob("*.*")
    ]
    expected = {f"ppseg_repro/bundled/{path.relative_to(CHECKOUT).as_posix()}" for path in bundled}
    code = [*(CHECKOUT / "ppseg_repro").rglob("*.py"), CHECKOUT / "ppseg_repro/py.typed"]
    expected |= {path.relative_to(CHECKOUT).as_posix() for path in code}
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected
    assert b"ppseg-repro = ppseg_repro.cli.main:main" in metadata_file(wheel, "entry_points.txt")


def test_plain_install_has_no_paddle_and_caps_no_version(wheel):
    plain = requirements(wheel)
    assert {each.name for each in plain} == PLAIN
    assert {limit.operator for each in plain for limit in each.specifier} <= {">="}


@pytest.mark.parametrize(("extra", "build"), [("cpu", "paddlepaddle"), ("gpu", "paddlepaddle-gpu")])
def test_each_extra_brings_paddleseg_and_one_build_of_paddle(wheel, extra, build):
    names = {each.name for each in requirements(wheel, extra)}
    assert {name for name in names if name.startswith("paddle")} == {build, "paddleseg"}


def test_every_command_has_its_tool():
    assert {path.stem for path in (CHECKOUT / "tools").glob("*.py")} == set(COMMANDS)


def test_every_command_shows_its_help_without_the_training_stack():
    script = """
import sys
sys.modules.update(dict.fromkeys(["paddle", "paddleseg", "visualdl", "cv2", "safetensors"]))
from ppseg_repro.cli.main import COMMANDS, run_command
for name in COMMANDS:
    try:
        run_command(name, ["--help"])
    except SystemExit:
        pass
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stderr == ""
    assert [name for name in COMMANDS if f"usage: ppseg-repro {name}" not in process.stdout] == []
