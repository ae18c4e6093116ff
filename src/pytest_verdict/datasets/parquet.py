"""The rows of a Parquet file, which pyarrow reads."""

from collections.abc import Iterator

from pytest_verdict.core import limits
from pytest_verdict.core.errors import InputError
from pytest_verdict.core.text import one_line
from pytest_verdict.datasets.scalars import Row, too_many
from pytest_verdict.datasets.text_files import check_size

# A value that many rows share is stored once, so the unpacked size is counted as the rows come.
_ROWS_AT_ONCE = 32


def parquet_rows(content: bytes, where: str) -> Iterator[Row]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise InputError(
            "Reading Parquet needs pyarrow.",
            remedy='Run: pip install "pytest-verdict[parquet]"',
            where=where,
        ) from None
    try:
        file = parquet.ParquetFile(pyarrow.BufferReader(content))
        if file.metadata.num_rows > limits.MAX_CASES:
            raise too_many(where)
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_size(sum(group.total_byte_size for group in groups), where, "Unpacked, the file")
        # pandas saves its index as a column.
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        size = 0
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=names, use_threads=False):
            check_size(size := size + batch.nbytes, where, "Unpacked, the file")
            yield from (Row(None, row) for row in batch.to_pylist(maps_as_pydicts="lossy"))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise InputError(
            f"This cannot be read as Parquet ({one_line(str(error))}).",
            remedy="Save it again. If it comes from Git LFS, fetch the file itself.",
            where=where,
        ) from None
