"""One sheet of an Excel workbook."""

from zipfile import BadZipFile

from boaw_mlops.corpus.findings import row_ranges
from boaw_mlops.corpus.readers.tables import Source, Table, below_header, header_row
from boaw_mlops.errors import InputError

SUFFIXES = (".xlsx",)


def read(source: Source) -> Table:
    import openpyxl

    path, settings = source.path, source.settings
    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (OSError, BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise InputError(f"{path} is not an xlsx workbook: {error}. Save it again.") from error
    sheets = {sheet.title: list(sheet.values) for sheet in book.worksheets}
    fitting = [title for title, grid in sheets.items() if header_row(grid, settings) is not None]
    titles = [settings.table] if settings.table else fitting or list(sheets)[:1]
    if len(titles) != 1 or titles[0] not in sheets:
        raise InputError(
            f"{path} has the sheets {', '.join(map(repr, sheets))}. Name one with --table."
        )
    if errors := [cell for row in book[titles[0]].rows for cell in row if cell.data_type == "e"]:
        raise InputError(
            f"{path} has error cells in rows {row_ranges(cell.row for cell in errors)}, such as "
            f"{errors[0].value} in {errors[0].coordinate}. Correct or empty them."
        )
    return below_header(path, sheets[titles[0]], settings)
