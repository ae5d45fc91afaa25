"""Holds each kernel's name and arguments to its type stub, with mypy's stubtest."""

import sys

from mypy import stubtest

from mimolearn import _kernels

# Loading any build of a family also registers it under the name that its stub has.
for family in _kernels.FAMILIES:
    _kernels.load(family)
modules = [f"mimolearn._kernels.{name}" for name in (*_kernels.FAMILIES, "cpu")]
options = ["--mypy-config-file", "pyproject.toml", "--allowlist", ".ci/stubs-allowed.txt"]
sys.exit(stubtest.test_stubs(stubtest.parse_options([*options, *modules])))
