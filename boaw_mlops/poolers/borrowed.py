"""Codebooks that are learnt on one corpus, labelled or not, and used on others."""

import json
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field

from boaw_mlops.base.files import Format, atomic_write
from boaw_mlops.base.records import Record, dump, parse
from boaw_mlops.errors import InputError
from boaw_mlops.frontends import FrontEnd
from boaw_mlops.poolers import openxbow
from boaw_mlops.poolers.bag import Boaw
from boaw_mlops.poolers.codebook import Method, Scaling, Vocabulary

CACHE_SECTION = "codebooks"

_FORMAT = Format(
    version=1,
    document_file="codebooks.json",
    arrays_file="codebooks.npz",
    if_damaged="{folder} does not hold a whole set of codebooks. Give the URI that "
    "`boaw codebook` printed. The cause: {error}",
)


class CodebookSet(Record):
    """The frame scaler and the words of each member of a stream."""

    format_version: int = _FORMAT.version
    frontend: FrontEnd
    frontend_revision: int
    frame_scaling: Scaling
    method: Method
    a: int
    """Written into the openXBOW files, whose format needs one. A borrower keeps its own."""
    seconds: float
    """The length of the audio that the words were drawn from."""
    seeds: Annotated[tuple[tuple[Vocabulary, ...], ...], Field(min_length=1)]
    """For each member, one nested vocabulary; or with k-means, one for each size, ascending."""

    @property
    def sizes(self) -> list[int]:
        """The values of ``N`` that are stored."""
        return [vocabulary.size for vocabulary in self.seeds[0]]

    def supplies(self, size: int) -> bool:
        return size in self.sizes if self.method == "kmeans" else size <= self.sizes[-1]

    def check_front_end(self, frontend: FrontEnd) -> None:
        """Refuse a front end whose frames are not those that the words were drawn from."""
        if frontend.kind != self.frontend.kind or frontend.recipe() != self.frontend.recipe():
            raise InputError(
                f"The borrowed codebooks were learnt on the front end {self.frontend!r}, but the "
                f"stream uses {frontend!r}. Use the same front end, or learn new codebooks."
            )
        if frontend.revision != self.frontend_revision:
            raise InputError(
                f"The borrowed codebooks were learnt on revision {self.frontend_revision} of their "
                f"front end, whose frames differ from this release's (revision "
                f"{frontend.revision}). Learn them again with `boaw codebook`."
            )

    def save(self, folder: Path) -> None:
        """Write the set as JSON and arrays, and each codebook in openXBOW's format too."""
        text, arrays = dump(self)
        _FORMAT.write(folder, json.loads(text), arrays)
        for member, vocabularies in enumerate(self.seeds):
            for words in vocabularies:
                pooler = Boaw(scaler=words.scaler, codebooks=words.codebooks, a=self.a)
                path = folder / "openxbow" / f"seed-{member}-N{words.size}.codebook"
                with atomic_write(path) as file:
                    file.write(openxbow.export(pooler).encode())

    @classmethod
    def load(cls, folder: Path) -> Self:
        with _FORMAT.reading(folder) as (document, arrays):
            return parse(cls, json.dumps(document), arrays)
