"""The numbers that steer `detect`, checked."""

from dataclasses import dataclass

from .._checks import positive_number, real_number, whole_number
from ..errors import InputError

_MOST_SAMPLES = 256  # a symbol, since hundreds of symbols are held at once
_LEAST_ROLLOFF = 0.05  # timing is read from the band's edges, so there must be some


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
    samples_per_symbol: float | None = None
    rolloff: float | None = None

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
        self._check_pulse()
        for key, other in (("adc_full_scale", "adc_bits"), ("repilot_length", "data_length")):
            if getattr(self, key) and not getattr(self, other):
                raise InputError(f"`{key}` needs `{other}`")

    @property
    def oversampled(self) -> bool:
        return self.samples_per_symbol not in (None, 1)

    def _check_pulse(self) -> None:
        period = self.samples_per_symbol
        if period is not None:
            period = real_number(period, "`samples_per_symbol`", least=1, most=_MOST_SAMPLES)
            if 1 < period < 2:
                raise InputError(f"`samples_per_symbol` must be 1, or at least 2; got {period:g}")
        self.samples_per_symbol = period
        if self.rolloff is None:
            if self.oversampled:
                raise InputError("`samples_per_symbol` needs `rolloff`, that of the pulses sent")
        elif not self.oversampled:
            raise InputError("`rolloff` needs `samples_per_symbol`, of 2 or more")
        else:
            self.rolloff = real_number(self.rolloff, "`rolloff`", least=_LEAST_ROLLOFF, most=1)
