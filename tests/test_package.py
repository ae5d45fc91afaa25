import os
import subprocess
import sys
from pathlib import Path

import pytest

import mimolearn as ml
from mimolearn import _kernels

ROOT = Path(__file__).resolve().parents[1]


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_import_is_light_and_changes_no_global_state():
    result = python("""
import logging, sys, warnings
import numpy as np, scipy.linalg
state = lambda: (list(warnings.filters), np.geterr(), np.random.get_state()[1].tolist(),
                 list(logging.root.handlers), np.float64(5e-324) * 2)
before = state()
import mimolearn
assert state() == before
heavy = ["sklearn", "pandas", "matplotlib", "joblib", "scipy.stats", "mimolearn.positioning"]
print([name for name in heavy if name in sys.modules])
""")
    assert result.stdout.strip() == "[]", result.stderr


@pytest.mark.parametrize("build", _kernels.RUNNABLE)
def test_a_build_can_be_forced(build):
    code = "import mimolearn._kernels as k; print(k.common.__name__)"
    assert python(code, MIMOLEARN_KERNELS=build).stdout.strip().endswith(build)


def test_an_unknown_build_is_refused():
    assert (
        "MIMOLEARN_KERNELS is 'mmx'" in python("import mimolearn", MIMOLEARN_KERNELS="mmx").stderr
    )


def test_package_is_typed_and_versioned():
    assert (Path(ml.__file__).parent / "py.typed").exists()
    assert f"version: '{ml.__version__}'" in (ROOT / "meson.build").read_text()
