"""The package's shape, as docs/architecture.md gives it."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

import ppseg_repro
from ppseg_repro.cli.main import run_command

ROOT = Path(__file__).parents[1]
LAYERS = [
    {"cli"},
    {"studies"},
    {"training"},
    {"inference"},
    {"recipes"},
    {"components"},
    {"backend"},
    {"models"},
    {"data", "losses", "optimizers"},
    {"weights"},
    {"scoring"},
    {"reports"},
    {"metrics"},
    {"io"},
    {"errors", "log", "paths", "runtime"},
]
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names}
UPWARD = {("ppseg_repro.metrics.edges", "ppseg_repro.scoring.output")}
"""`save_edge_result` keeps the place by which users know it."""


def modules(package):
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / package).rglob("*.py")
    }


def imports(package):
    """Each module's imports, also those inside functions."""
    files, found = modules(package), {}
    for name, path in files.items():
        found[name] = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                found[name] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                wanted = {f"{node.module}.{alias.name}" for alias in node.names}
                found[name] |= {each if each in files else node.module for each in wanted}
    return found


IMPORTS = {name: each for name, each in imports("ppseg_repro").items() if name != "ppseg_repro"}


def test_imports_run_down_the_layers():
    upward = {
        (name, target)
        for name, targets in IMPORTS.items()
        for target in targets
        if target.startswith("ppseg_repro.")
        and LEVELS[target.split(".")[1]] < LEVELS[name.split(".")[1]]
    }
    assert upward == UPWARD


def test_scoring_and_what_lies_below_it_need_no_paddle():
    low = [name for name in IMPORTS if LEVELS[name.split(".")[1]] >= LEVELS["scoring"]]
    packages = {target.split(".")[0] for name in low for target in IMPORTS[name]}
    assert "numpy" in packages and not packages & {"paddle", "paddleseg", "cv2", "safetensors"}


def test_the_benchmarks_import_in_no_circle():
    assert "benchmarks.bench" in graphlib.TopologicalSorter(imports("benchmarks")).static_order()


def test_only_the_backend_knows_paddles_internals_and_versions():
    private = re.compile(r"paddle\.base|_C_ops|paddle\.__version__|(optimizer|batches)\._[a-z]")
    files = modules("ppseg_repro")
    knowing = {
        name.split(".")[1]
        for name, path in files.items()
        if private.search(path.read_text("utf-8"))
    }
    assert knowing == {"backend"}


def test_every_public_class_and_function_has_a_docstring():
    bare = [
        f"{name}.{node.name}"
        for name, path in modules("ppseg_repro").items()
        for node in ast.parse(path.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef | ast.FunctionDef)
        and not (node.name.startswith("_") or ast.get_docstring(node))
    ]
    assert bare == []


def test_the_library_leaves_its_host_alone():
    script = """
import ctypes, os, sys, warnings, zlib
import cv2, numba, numpy, paddle, paddleseg, safetensors, scipy.linalg

def state():
    levels = cv2.getNumThreads(), paddleseg.utils.logger.log_level
    return list(warnings.filters), dict(os.environ), sys.modules["sklearn"], levels

class Watched(ctypes.CDLL):
    def __getattr__(self, name):
        assert name != "mallopt"
        return super().__getattr__(name)

numba.njit(lambda: 0)()
ctypes.CDLL, before = Watched, state()
import ppseg_repro, ppseg_repro.components
ppseg_repro.load_model("sd_unet_drive_fast", device="cpu")(numpy.zeros((16, 16, 3), "u1"))
assert state() == before, [(a, b) for a, b in zip(before, state()) if a != b]
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)


def test_the_version_is_shown(capsys):
    with pytest.raises(SystemExit):
        run_command("predict", ["--version"])
    assert capsys.readouterr().out == f"ppseg-repro {ppseg_repro.__version__}\n"


def test_the_board_is_served_on_loopback_without_telemetry(tmp_path, monkeypatch):
    served = []
    monkeypatch.setattr(sys, "argv", ["ppseg-repro"])
    monkeypatch.setattr("visualdl.server.app._run", served.append)
    assert run_command("board", ["--logdir", str(tmp_path)]) == 0
    assert [(each["host"], each["telemetry"]) for each in served] == [("127.0.0.1", False)]


def test_a_command_starts_without_what_it_seldom_needs_and_can_still_use_it(tmp_path):
    script = """
import sys
from ppseg_repro.cli.main import run_command
from PIL import Image

Image.new("RGB", (20, 20)).save("a.png")
assert run_command("predict", ["hed_cbam_bsds_fast", "a.png", "--device", "cpu"]) == 0
if sys.argv[1] == "cached":
    assert not {"sklearn", "requests", "scipy.optimize", "numba.np.arraymath"} & set(sys.modules)
import paddle, paddleseg
assert paddleseg.transforms.functional.distance_transform_edt([0, 1, 1]).tolist() == [0, 1, 2]
assert paddle.utils.cpp_extension.CppExtension and paddleseg.utils.download.requests.get
"""
    for state in ("first", "cached"):
        subprocess.run([sys.executable, "-c", script, state], check=True, cwd=tmp_path)
