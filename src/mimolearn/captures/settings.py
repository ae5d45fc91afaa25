"""The numbers that steer `detect`, checked."""

from dataclasses import dataclass

from .._checks import positive_number, real_number, whole_number
from ..errors import InputError


@dataclass
class Settings:
    """`detect` describes each of these. None means that it was not given."""

    adc_bits: int | None = None
    adc_full_scale: float | None = None
    data_length: int | None = None
    repilot_length: int | None = None
    start: int | None = None
    search: int = 10**6
    length: int | None = None
    carrier_offset: float | None = None

    def __post_init__(self) -> None:
        self.search = whole_number(self.search, "`search`")
        for key in ("adc_bits", "data_length", "repilot_length", "start", "length"):
            if getattr(self, key) is not None:
                least, most = 0 if key == "start" else 1, 16 if key == "adc_bits" else None
                setattr(self, key, whole_number(getattr(self, key), f"`{key}`", least, most))
        if self.adc_full_scale is not None:
            self.adc_full_scale = positive_number(
                self.adc_full_scale, "`adc_full_scale`", most=1e30
            )
        if self.carrier_offset is not None:
            self.carrier_offset = real_number(
                self.carrier_offset, "`carrier_offset`", least=-0.5, most=0.5
            )
        for key, other in (("adc_full_scale", "adc_bits"), ("repilot_length", "data_length")):
            if getattr(self, key) and not getattr(self, other):
                raise InputError(f"`{key}` needs `{other}`")
