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
    "_signs": "lock_alarms_",
    "_searching": "searching_rings_",
    "_block": "block_length_",
    "_held": "block_samples_",
    "_held_evidence": "block_evidence_",
    "_unlearned": "curve_evidence_",
    "witness": "gives_cues",
}


def as_format_2(stored: Any) -> Any:
    """A format 1 model, or a part of one, as format 2 holds it. The arrays do not change."""
    if not isinstance(stored, dict):  # no object inside a list has changed
        return stored
    new = {_FIELDS.get(name, name): as_format_2(value) for name, value in stored.items()}
    if isinstance(stored.get("kind"), str):
        new["kind"] = _KINDS.get(stored["kind"], stored["kind"])
    if stored.get("early_chunks") is not None:
        new["early_"] = {
            name: new.get(f"early_{name}") for name in ("received", "pilots", "chunks")
        }
    return new
