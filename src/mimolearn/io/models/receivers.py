"""What is stored of each receiver: N antennas (L live), K users, Q points, B curve terms."""

from typing import Any

import numpy as np

from ...hardware import ADC
from ...inference.cells import Cells
from ...inference.detectors import GaussianEP, LinearDetector, QuantizedEP
from ...inference.recursion import RecursiveLeastSquares
from ...modulation import qam
from .codec import Fields, Kind, assembled, require

_RECEIVER = {"constellation": "Constellation", "antennas_": "int N", "users_": "int K"}
_LINEAR = _RECEIVER | {"weights_": "f8 2N 2K", "error_var_": "f8 K"}
_INVERTER = _LINEAR | {
    "channel": "?c16 N K",
    "noise_var": "?float",
    "unbiased": "bool",
    "channel_": "c16 N K",
    "noise_var_": "?float",
    "_leakage": "f8 K",
    "_noise_gain": "f8 K",
}
_READOUT = _LINEAR | {"ridge": "?float", "ridge_": "float", "split": "bool"}
_NETWORK = {
    "hidden": "int H",
    "ridge": "?float",
    "rng": "?seed",
    "input_norm": "float",
    "ridge_": "float",
}
_MODELLED = _RECEIVER | {"adc": "?ADC", "model_": "Model", "method": "str", "method_rounds": "int"}
_METHODS = {LinearDetector: "LMMSE", GaussianEP: "EP", QuantizedEP: "EP on cells"}


def _pack_method(receiver: Any) -> Fields:
    detector = receiver._detector
    return {"method": _METHODS[type(detector)], "method_rounds": getattr(detector, "rounds", 1)}


def _unpack_method(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    method, rounds, model = fields.pop("method"), fields.pop("method_rounds"), fields["model_"]
    cells = Cells.of(fields["adc"], sizes["N"])
    require(method in _METHODS.values() and rounds > 0, f"the detector, {method!r}, is unknown")
    require(np.all(model.noise_var > 0), "a noise variance is not positive")
    if method == "EP on cells":
        require(cells, "the converter is missing")
        return assembled(cls, fields | {"_detector": QuantizedEP(model, rounds, cells)})  # type: ignore[arg-type]
    detector = GaussianEP(model, rounds) if method == "EP" else LinearDetector(model)
    return assembled(cls, fields | {"_detector": detector})


def _pack_online(receiver: Any) -> Fields:
    early = receiver._early or (None, None, None)
    return dict(zip(("early_received", "early_pilots", "early_chunks"), early, strict=True))


def _unpack_online(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    early = tuple(fields.pop(name) for name in ("early_received", "early_pilots", "early_chunks"))
    require(0 < fields["forgetting"] <= 1, "forgetting is out of range")
    require(
        early[2] is None or sum(early[2]) == sizes.get("rows"), "the early pilots are incomplete"
    )
    return assembled(cls, fields | {"_early": None if early[2] is None else early})


def _pack_recursion(state: RecursiveLeastSquares) -> Fields:
    state.settle()
    count = len(state.d)
    return {
        "upper": np.triu(state.factor[:, :count], 1),
        "targets": state.factor[:, count : count + state.outputs],
    }


def _unpack_recursion(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    count, outputs = fields["targets"].shape
    require(
        fields["floor"] > 0 and np.all(fields["d"] >= 0), "the recursion's state is not positive"
    )
    state = RecursiveLeastSquares(count, outputs, 0.0, 0.0)
    state.factor[:, : count + outputs] = np.hstack([fields.pop("upper"), fields.pop("targets")])
    vars(state).update(fields)
    return state


def _unpack_tracker(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    require(
        sizes["held"] == len(fields["_held_evidence"].z) < fields["_block"], "the block is overfull"
    )
    tracker = assembled(cls, fields)
    tracker._resume()
    return tracker


def _unpack_estimate(cls: type, fields: Fields, sizes: dict[str, int]) -> Any:
    require(fields["live"].sum() == sizes["L"], "the live antennas do not add up")
    require(sizes["F"] == sizes["K"] * (sizes["B"] + 1), "the statistics do not fit the curves")
    return assembled(cls, fields)


def _unpack_adc(cls: type, fields: Fields, sizes: dict[str, int]) -> ADC:
    adc = ADC(**fields)
    require(adc.antennas in (None, sizes["N"]), "the converter has other antennas")
    return adc


RECEIVERS = {
    "ZeroForcing": Kind("narrowband.receivers.classical.ZeroForcing", _INVERTER),
    "MMSE": Kind("narrowband.receivers.classical.MMSE", _INVERTER),
    "TrainedZF": Kind("narrowband.receivers.elm.trained.TrainedZF", _READOUT),
    "NaturalELM": Kind("narrowband.receivers.elm.trained.NaturalELM", _READOUT),
    "SigmoidELM": Kind(
        "narrowband.receivers.elm.sigmoid.SigmoidELM",
        _RECEIVER | _NETWORK | {"network_": "ELMRegressor", "error_var_": "f8 K"},
    ),
    "OnlineELM": Kind(
        "narrowband.receivers.elm.online.OnlineELM",
        _RECEIVER
        | {
            "forgetting": "float",
            "ridge": "?float",
            "forget_per": "str",
            "keep_ridge": "bool",
            "ridge_": "float",
            "lasting_ridge_": "float",
            "circular_": "bool",
            "state_": "RecursiveLeastSquares",
            "early_received": "?c16 rows N",
            "early_pilots": "?c16 rows K",
            "early_chunks": "?list int",
        },
        _pack_online,
        _unpack_online,
    ),
    "HardwareAwareReceiver": Kind(
        "narrowband.receivers.hardware_aware.receiver.HardwareAwareReceiver",
        _MODELLED
        | {
            "detector": "str",
            "rounds": "?int",
            "detector_": "str",
            "noise_inflation_": "float",
            "estimate_": "Estimate",
        },
        _pack_method,
        _unpack_method,
    ),
    "InformedLMMSE": Kind(
        "narrowband.receivers.hardware_aware.informed.InformedLMMSE",
        _MODELLED,
        _pack_method,
        _unpack_method,
    ),
    "InformedEP": Kind(
        "narrowband.receivers.hardware_aware.informed.InformedEP",
        _MODELLED | {"rounds": "int"},
        _pack_method,
        _unpack_method,
    ),
    "TrackingReceiver": Kind(
        "narrowband.receivers.tracking.receiver.TrackingReceiver",
        _RECEIVER
        | {
            "adc": "?ADC",
            "start_": "Estimate",
            "filter_": "ChannelFilter",
            "curves_": "GainCurves",
            "locked_users_": "b1 K",
            "_signs": "f8 2 K",
            "_searching": "bool",
            "_block": "int",
            "_held": "c16 held N",
            "_held_evidence": "Evidence",
            "_unlearned": "list Evidence",
        },
        unpack=_unpack_tracker,
    ),
}
RECEIVER_PARTS = {
    "Constellation": Kind(
        "modulation.Constellation",
        {"order": "int Q"},
        unpack=lambda _, fields, __: qam(fields["order"]),
    ),
    "ADC": Kind(
        "hardware.converter.ADC",
        {"bits": "?int", "full_scale": "f8! *", "bias": "c16 *"},
        unpack=_unpack_adc,
    ),
    "ELMRegressor": Kind(
        "narrowband.receivers.elm.sigmoid.ELMRegressor",
        _NETWORK
        | {
            "input_weights_": "f8 2N H",
            "biases_": "f8 H",
            "weights_": "f8 H 2K",
            "error_var_": "f8 2K",
        },
    ),
    "RecursiveLeastSquares": Kind(
        "inference.recursion.RecursiveLeastSquares",
        {
            "upper": "f8 2N 2N",
            "targets": "f8 2N 2K",
            "d": "f8 2N",
            "floor": "float",
            "initial_share": "float",
            "squared_errors": "f8 2K",
        },
        _pack_recursion,
        _unpack_recursion,
    ),
    "Model": Kind(
        "inference.detectors.Model",
        {"channel": "c16 N K", "offset": "c16 N", "noise_var": "f8 N", "alphabets": "Alphabets"},
    ),
    "Alphabets": Kind("inference.evidence.Alphabets", {"points": "c16 K Q", "spread": "f8 K Q"}),
    "Evidence": Kind("inference.evidence.Evidence", {"z": "f8 rows 2K", "precision": "f8 rows 2K"}),
    "Estimate": Kind(
        "narrowband.receivers.hardware_aware.learning.Estimate",
        {
            "live": "b1 N",
            "known_offset": "c16 N",
            "statistics": "Statistics",
            "curves": "GainCurves",
            "ridge": "f8 K+1",
            "noise_var": "f8 L",
            "sample_var": "f8 L",
            "cells": "?Cells",
        },
        unpack=_unpack_estimate,
    ),
    "Statistics": Kind(
        "narrowband.receivers.hardware_aware.regression.Statistics",
        {"gram": "c16 F+1 F+1", "cross": "c16 F+1 L", "energy": "f8 L", "rows": "int"},
    ),
    "GainCurves": Kind(
        "inference.gain_curves.GainCurves",
        {
            "order": "int Q",
            "reference": "f8 K",
            "coefficients": "c16 K B",
            "covariance": "c16 K B B",
        },
    ),
    "Cells": Kind("inference.cells.Cells", {"step": "f8 2L", "top": "float"}),
    "ChannelFilter": Kind(
        "narrowband.receivers.tracking.kalman.ChannelFilter",
        {
            "users": "int K",
            "seen": "int",
            "noise_var": "f8 L",
            "scale": "f8 L",
            "power": "f8 K",
            "rate": "f8 K",
            "taps": "c16 2K+1 L",
            "covariance": "c16 2K+1 2K+1",
        },
    ),
}
