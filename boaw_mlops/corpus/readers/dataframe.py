"""A pandas DataFrame. Its rows are counted from 1."""

from boaw_mlops.corpus.readers.embedded import table_with_audio
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.errors import InputError


def read(source: Source) -> Table:
    """The named levels of the index count as columns, as audformat has them."""
    frame = source.frame
    assert frame is not None
    if frame.columns.has_duplicates:
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The DataFrame has several columns called {repeated!r}. Keep one.")
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(levels) if levels else frame
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    named = [{str(name): value for name, value in record.items()} for record in records]
    return table_with_audio(named, source)
