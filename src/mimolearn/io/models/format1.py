"""Reading format 1, which named each object by its class and stored some private attributes."""

from typing import Any

_KINDS = {
    "ZeroForcing": "narrowband/zero_forcing",
    "MMSE": "narrowband/mmse",
    "TrainedZF": "narrowband/trained_zf",
    "NaturalELM": "narrowband/natural_elm",
    "SigmoidELM": "narrowband/sigmoid_elm",
    "OnlineELM": "narrowband/online_elm",
    "HardwareAwareReceiver": "narrowband/hardware_aware",
    "TrackingReceiver": "narrowband/tracking",
    "InformedLMMSE": "narrowband/informed_lmmse",
    "InformedEP": "narrowband/informed_ep",
    "Localizer": "positioning/localizer",
    "RadioMap": "positioning/radiomap",
    "RecGP": "positioning/recgp",
    "StandardGP": "positioning/gp",
    "MapCandidate": "radio_map",
    "Neighbours": "neighbours",
    "LocalGP": "local_gp",
    "Forest": "forest",
}
_FIELDS = {
    "_leakage": "leakage_",
    "_noise_gain": "noise_gain_",
    "witness": "gives_cues",
}
_LOOP_FIELDS = {
    "start": "start_",
    "filter": "filter_",
    "curves": "curves_",
    "locked_before": "locked_users_",
    "curve_evidence": "_unlearned",
    "block_length": "_block",
    "block_samples": "_held",
}


def as_format_2(stored: Any) -> Any:
    """A format 1 model, or a part of one, as format 2 holds it. The arrays do not change."""
    if not isinstance(stored, dict):  # no object inside a list has changed
        return stored
    new = {_FIELDS.get(name, name): as_format_2(value) for name, value in stored.items()}
    if isinstance(stored.get("kind"), str):
        new["kind"] = _KINDS.get(stored["kind"], stored["kind"])
    if stored.get("kind") in ("HardwareAwareReceiver", "TrackingReceiver"):
        new["lookahead_"] = 0
    if stored.get("kind") == "TrackingReceiver":
        loop = {name: new.get(old) for name, old in _LOOP_FIELDS.items()}
        new["rounds"], new["loop_"] = 3, loop | {"rounds": 3}
    if stored.get("kind") == "OnlineELM" and isinstance(new.get("state_"), dict):
        new["ridge_age_"], new["state_"]["added_ridge"] = 0, 0.0
    if stored.get("early_chunks") is not None:
        new["early_"] = {
            name: new.get(f"early_{name}") for name in ("received", "pilots", "chunks")
        }
    return new
