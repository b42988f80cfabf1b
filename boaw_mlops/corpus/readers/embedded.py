"""Records that may hold the bytes of their audio, as Hugging Face's datasets do."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from boaw_mlops.base.cache import Cache, count, mark_used
from boaw_mlops.base.files import atomic_write
from boaw_mlops.base.records import digest
from boaw_mlops.corpus.readers.columns import role_of
from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.corpus.settings import DataSettings
from boaw_mlops.errors import InputError


def table_with_audio(records: Iterable[dict[str, object]], source: Source) -> Table:
    """Number the records from 1. Their audio goes into the cache, and leaves its name behind."""
    kept, embedded, columns = [], {}, {}
    holds_audio = lru_cache(
        lambda column: "file" in (role_of(column, s) for s in (source.settings, DataSettings()))
    )
    for number, record in enumerate(records, 1):
        for column, cell in record.items():
            if isinstance(cell, dict | bytes) and holds_audio(column):
                parts = cell if isinstance(cell, dict) else {"bytes": cell}
                if content := parts.get("bytes"):
                    embedded[number] = _stored(content, parts.get("path") or number, source.cache)
                    record[column] = parts.get("path") or embedded[number].name
                    columns = {"file": column}
                elif "path" in parts:
                    record[column] = parts["path"]
        kept.append((number, record))
    return replace(Table.of_records(kept, **columns), embedded=embedded)


def _stored(content: bytes, name: object, cache: Cache) -> Path:
    """The same audio under two names makes two files, which the audit knows as copies."""
    key = digest(hashlib.sha256(content).hexdigest(), str(name))
    path = cache.path("embedded", key, suffix="")
    mark_used(path)
    with suppress(OSError):
        if path.read_bytes() == content:
            return path
    try:
        with atomic_write(path) as file:
            file.write(content)
    except OSError as error:
        raise InputError(
            f"Audio within a table is unpacked into {path.parent}, which fails: {error.strerror}. "
            "Set BOAW_CACHE_DIR to a folder with room."
        ) from error
    count(path, len(content))
    return path
