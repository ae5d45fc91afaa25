"""Tables in Parquet files."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..damage import reading
from ..extras import optional
from .table import Table, check_size, from_columns


def read_parquet_table(path: Path) -> Table:
    """Read a Parquet file. A pandas index is a column if it has a name."""
    arrow, parquet = optional("pyarrow", "formats"), optional("pyarrow.parquet", "formats")
    if path.is_dir():
        raise InputError(f"{path} is a folder; save the survey as one Parquet file")

    def values(column: Any) -> NDArray[Any]:
        if arrow.types.is_nested(column.type):
            return np.full(len(column), "(a list)", dtype=object)
        return np.asarray(column.to_pandas())

    with reading(path, "a Parquet file"):
        layout = parquet.read_metadata(path)
        check_size(
            str(path), cells=layout.num_rows * layout.num_columns, columns=layout.num_columns
        )
        groups = [layout.row_group(number) for number in range(layout.num_row_groups)]
        chunks = [group.column(c) for group in groups for c in range(group.num_columns)]
        check_size(
            str(path),
            cells=sum(chunk.num_values for chunk in chunks),
            expanded_bytes=sum(chunk.total_uncompressed_size for chunk in chunks),
        )
        # As dictionaries, so that a long text that every row repeats is held once.
        with parquet.ParquetFile(path, read_dictionary=range(layout.num_columns)) as file:
            table = file.read().flatten()
        kept = [
            number
            for number, name in enumerate(table.column_names)
            if not re.fullmatch(r"__index_level_\d+__", name)
        ]
        table = table.select(kept)
        names, columns = table.column_names, list(map(values, table.columns))
        # pandas stores an index that counts evenly as its ends alone.
        for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and index["name"] not in (None, *names):
                names.append(str(index["name"]))
                columns.append(index["start"] + index["step"] * np.arange(layout.num_rows))
        return from_columns(str(path), names, columns)
