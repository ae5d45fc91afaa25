"""The files that `locate` writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..io import kinds
from ..io.replacing import write_files
from ..io.surveys.geojson import as_geojson
from ..io.surveys.locations import positions_table
from ..io.surveys.survey import Survey
from ..io.tables.files import split_part
from ..io.writing import PathLike, check_outputs, write_csv, write_figure
from .result import Located


@dataclass(frozen=True)
class Outputs:
    out: Path | None
    plot: Path | None
    save: Path | None

    @classmethod
    def checked(cls, inputs: Sequence[PathLike], *names: PathLike | None) -> "Outputs":
        """Refuse what can be refused before any file is read."""
        outputs = cls(*(None if name is None else Path(name) for name in names))
        any_table = kinds.table("a table of positions", bool)  # its columns are not known yet
        check_outputs(
            [split_part(name)[0] for name in inputs],
            out=(outputs.out, kinds.GEOJSON if outputs.is_geojson else any_table),
            plot=(outputs.plot, kinds.PLOT),
            save=(outputs.save, kinds.MODEL),
        )
        return outputs

    @property
    def is_geojson(self) -> bool:
        return self.out is not None and kinds.GEOJSON.suits(self.out)

    def check_for(self, survey: Survey) -> None:
        if not self.is_geojson:
            check_outputs([], out=(self.out, positions_table(survey)))
        elif survey.plane is None:
            raise InputError(f"`out` {self.out}: GeoJSON needs degrees, from `latlon`; use .csv")

    def write(self, result: Located) -> None:
        if self.out is not None and self.is_geojson:
            write_files({self.out: as_geojson(result.locations)})
        elif self.out is not None:
            write_csv(result.table(), self.out)
        if self.plot is not None:
            write_figure(result.plot(), self.plot)
