"""A line in the catalogue is all that a built-in part needs beside its own file."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import mimolearn as ml
from mimolearn import catalogue

TESTS = Path(__file__).parent

NEW_FILE = """
import numpy as np

from ...state import Number, saved
from .base import LinearReceiver, per_user, real_rows, training_pair


@saved(loading=Number(float, least=0))
class LoadedReadout(LinearReceiver):
    def __init__(self, constellation, loading=1e-3):
        super().__init__(constellation)
        self.loading = loading

    def fit(self, received, pilots):
        received, pilots = training_pair(received, pilots)
        rows, targets = real_rows(received, True), real_rows(pilots, True)
        gram = rows.T @ rows
        gram += self.loading * gram.diagonal().mean() * np.eye(len(gram))
        self.weights_ = np.linalg.solve(gram, rows.T @ targets)
        self.error_var_ = per_user(np.mean((rows @ self.weights_ - targets) ** 2, axis=0))
        self.antennas_, self.users_ = received.shape[1], pilots.shape[1]
        return self
"""
NEW_LINE = '    Part("loaded_readout", "narrowband.receivers.loaded.LoadedReadout"),\n'
# Runs pytest on the installed package as if the files in the current folder were part of it.
WITH_THESE_FILES = """
import sys
from importlib.util import spec_from_file_location
from pathlib import Path

import pytest

class Finder:
    def find_spec(name, *_):
        file = Path(f"{name}.py").resolve()
        return spec_from_file_location(name, file) if file.exists() else None

sys.meta_path.insert(0, Finder)
pytest.main(sys.argv[1:])
"""


@pytest.mark.parametrize(
    "part", catalogue.AMPLIFIERS + catalogue.CHANNELS + catalogue.RECEIVERS, ids=lambda p: p.name
)
def test_a_part_is_in_the_package_namespace(part):
    assert getattr(ml, part.class_name) is part.cls
    assert part.class_name in set(ml.__all__) & set(dir(ml))


def test_a_new_receiver_takes_one_file_and_one_line(tmp_path):
    listed = Path(catalogue.__file__).read_text(encoding="utf-8")
    listed = listed.replace("\nRECEIVERS = (\n", "\nRECEIVERS = (\n" + NEW_LINE)
    (tmp_path / "mimolearn.catalogue.py").write_text(listed, encoding="utf-8")
    (tmp_path / "mimolearn.narrowband.receivers.loaded.py").write_text(NEW_FILE)
    files = [__file__, TESTS / "narrowband/receivers/test_contract.py", TESTS / "io/test_models.py"]
    options = ["-n0", "-rA", "--assert=plain", "-p", "no:cacheprovider", "--tb=line"]
    options += ["-k", "loaded_readout or has_a_fixture"]
    command = [sys.executable, "-c", WITH_THESE_FILES, *files, *options]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    passed = set(re.findall(r"^PASSED \S*::(\w+)", report, re.MULTILINE))
    contract = re.findall(r"^def (test_\w+)", files[1].read_text(), re.MULTILINE)
    others = ["test_a_part_is_in_the_package_namespace", "test_a_loaded_model_carries_on_exactly"]
    assert passed == {*contract, *others}, report
    # All that is left is the command that writes its fixture, and a test asks for that.
    failed = re.findall(r"^(?:FAILED|ERROR) \S*::(\w+)", report, re.MULTILINE)
    assert failed == ["test_each_catalogued_model_has_a_fixture"], report
