"""Sweeps that a TOML file describes, and that resume where they stopped."""

from .default import default_scenario
from .results import ScenarioResult
from .running import run_scenario
from .scenario import Scenario, load_scenario

__all__ = ["Scenario", "ScenarioResult", "default_scenario", "load_scenario", "run_scenario"]
