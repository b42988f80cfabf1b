"""The settings of a Bag-of-Audio-Words stream, and the fitting of its members."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Annotated, Literal, Self, cast

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from boaw_mlops.base.provenance import scoring_digest
from boaw_mlops.base.records import Array, Values, digest
from boaw_mlops.errors import BoawError, InputError
from boaw_mlops.frontends import FrameFrontEnd, Mfcc
from boaw_mlops.frontends.frames import Frames
from boaw_mlops.poolers.bag import Boaw, Weighting, count_bags, inverse_document_frequency
from boaw_mlops.poolers.base import BaseStream, Choices, Fitting, Pooled, Value
from boaw_mlops.poolers.borrowed import CACHE_SECTION, CodebookSet
from boaw_mlops.poolers.codebook import (
    Method,
    Scaling,
    Vocabulary,
    learn_vocabularies,
    sample_size,
)


class BoawStream(BaseStream):
    """Histograms of audio words. The members differ in the seed that draws their words."""

    encoder: Literal["boaw"] = "boaw"
    frontend: FrameFrontEnd = Field(default_factory=Mfcc)
    N: Choices[PositiveInt] = (128, 256, 512, 1024, 2048, 4096)
    """Words in the static and the delta codebook together."""
    a: Choices[PositiveInt] = (5,)
    """Nearest words that a frame counts for, in each codebook."""
    codebook: Choices[Method] = ("random",)
    """Words are random frames, frames picked by k-means++ seeding, or k-means centres."""
    frame_scaling: Choices[Scaling] = ("standard",)
    sigma: Choices[Annotated[float, Field(ge=0, allow_inf_nan=False)]] = (0.0,)
    """Width of Gaussian soft assignment, in units of the scaled frames. 0 is hard assignment."""
    weighting: Choices[Weighting] = ("sqrt",)
    idf: Choices[bool] = (False,)
    max_rows: NonNegativeInt = 8_000
    shared_codebook: bool = False
    """Draw each seed's words once from all training audio, as the papers do, not in each fold."""
    borrowed: Annotated[str, Field(pattern=r"^[\w-]+$")] | None = None
    """The cache key of a `CodebookSet` to take the words from. `borrowing` sets it."""
    keep_counts: bool = Field(False, exclude=True)
    """Cache the bags, which is worth their size if the searches of several targets need them."""

    @model_validator(mode="after")
    def _can_be_fitted(self) -> Self:
        if odd := [size for size in self.N if size % self.parts]:
            raise ValueError(
                f"N = {odd[0]} is shared equally by the static and the delta codebook. "
                "Use an even N"
            )
        if self.N[0] // self.parts <= self.a[-1]:
            raise ValueError(
                f"N = {self.N[0]} gives a codebook {self.N[0] // self.parts} words, so with "
                f"a = {self.a[-1]} every frame would count for all of them. "
                f"Use an N above {self.parts * self.a[-1]}, or a smaller a"
            )
        return self

    @property
    def parts(self) -> int:
        """The number of codebooks."""
        return 2 if self.frontend.has_deltas else 1

    @property
    def shared(self) -> bool:
        # Borrowed words are the same in every fold, but IDF weights are still learnt here.
        return self.shared_codebook or (self.borrowed is not None and not any(self.idf))

    def space(self) -> dict[str, tuple[Value, ...]]:
        searchable = ("N", "a", "codebook", "frame_scaling", "sigma", "weighting", "idf")
        return {name: getattr(self, name) for name in searchable}

    def largest_size(self, frames: Frames, rows: Array) -> int | None:
        return None if self.borrowed else self.parts * sample_size(frames, rows)

    def learn_codebooks(self, frames: Frames, *, seed: int, seconds: float) -> CodebookSet:
        """Learn words to lend, for each member and each ``N`` that the frames can supply.

        Only a bounded sample of the frames is read. `seconds` is the length of their audio.
        """
        for name in ("codebook", "frame_scaling"):
            if len(values := getattr(self, name)) > 1:
                raise InputError(
                    f"A set of codebooks is learnt with one value of {name}, not {list(values)}. "
                    "Choose one."
                )
        rows = np.arange(len(frames))
        largest = self.parts * sample_size(frames, rows)
        seeds = (
            learn_vocabularies(
                frames,
                rows,
                parts=self.parts,
                sizes=[size for size in self.N if size <= largest] or self.N[:1],
                method=self.codebook[0],
                scaling=self.frame_scaling[0],
                seed=(seed, member),
            )
            for member in range(self.members)
        )
        return CodebookSet(
            frontend=self.frontend.pinned(),
            frontend_revision=self.frontend.revision,
            frame_scaling=self.frame_scaling[0],
            method=self.codebook[0],
            a=self.a[0],
            seconds=seconds,
            seeds=tuple(map(tuple, seeds)),
        )

    def borrowing(self, codebooks: CodebookSet, key: str) -> Self:
        """Give this stream with its words taken from a set that is cached under `key`."""
        codebooks.check_front_end(self.frontend)
        if self.members > len(codebooks.seeds):
            raise InputError(
                f"The borrowed codebooks have {len(codebooks.seeds)} seeds, but the stream has "
                f"{self.members} members. Set members to {len(codebooks.seeds)}, or learn "
                "codebooks with more."
            )
        theirs = {"codebook": (codebooks.method,), "frame_scaling": (codebooks.frame_scaling,)}
        for name in sorted(theirs.keys() & self.model_fields_set):
            if getattr(self, name) != theirs[name]:
                raise InputError(
                    f"The borrowed codebooks have {name} = {theirs[name][0]}, but the stream asks "
                    f"for {', '.join(getattr(self, name))}. Use the same settings for both."
                )
        sizes = tuple(filter(codebooks.supplies, self.N))
        if not sizes:
            raise InputError(
                f"The borrowed codebooks were learnt for N = {codebooks.sizes} and supply none "
                f"of N = {list(self.N)}. Set N to one of theirs, or learn other codebooks."
            )
        return self.model_copy(
            update={
                "borrowed": key,
                "N": sizes,
                **theirs,
                "search_members": min(self.search_members, len(codebooks.seeds)),
            }
        )

    def fit(self, fitting: Fitting) -> Iterator[Pooled]:
        options, frames = fitting.options, fitting.frames
        a, sigma = int(options["a"]), float(options["sigma"])
        done = 0
        learnt = np.flatnonzero(np.isin(np.arange(len(frames))[fitting.wanted], fitting.rows))
        for vocabulary in self._vocabularies(fitting):
            sizes = [size for size in fitting.sizes if done < size <= vocabulary.size]
            done = vocabulary.size
            if not sizes:
                continue
            bags = self._counts(fitting, vocabulary, sizes, a, sigma)
            for size in sizes:
                counts = bags.pop(0)  # So that each size is freed once the caller has used it.
                idf = inverse_document_frequency(counts, learnt) if options["idf"] else None
                pooler = Boaw(
                    scaler=vocabulary.scaler,
                    codebooks=vocabulary.first(size),
                    a=a,
                    sigma=sigma,
                    weighting=cast(Weighting, options["weighting"]),
                    idf=idf,
                )
                yield Pooled(size, pooler, pooler.weigh(counts, frames.lengths[fitting.wanted]))

    def _counts(
        self, fitting: Fitting, vocabulary: Vocabulary, sizes: list[int], a: int, sigma: float
    ) -> list[Array]:
        frames, cache, rows = fitting.frames, fitting.cache, fitting.wanted
        count = partial(count_bags, frames, vocabulary, a=a, sigma=sigma, rows=rows)
        if not self.keep_counts or sigma:  # Only whole counts are small enough.
            return count(sizes=sizes)
        shared = scoring_digest(), fitting.frames_key, np.arange(len(frames))[rows], a
        keys = {size: digest(shared, vocabulary.scaler, vocabulary.first(size)) for size in sizes}
        found = {size: cache.get("bags", key, Values) for size, key in keys.items()}
        bags = {size: each.values.astype(np.float32) for size, each in found.items() if each}
        if lacking := [size for size in sizes if size not in bags]:
            for size, counts in zip(lacking, count(sizes=lacking), strict=True):
                smallest = np.min_scalar_type(int(counts.max()))
                cache.put("bags", keys[size], Values(values=counts.astype(smallest)))
                bags[size] = counts
        return [bags[size] for size in sizes]

    def _vocabularies(self, fitting: Fitting) -> Iterable[Vocabulary]:
        if self.borrowed is None:
            return learn_vocabularies(
                fitting.frames,
                fitting.rows,
                parts=self.parts,
                sizes=fitting.sizes,
                method=cast(Method, fitting.options["codebook"]),
                scaling=cast(Scaling, fitting.options["frame_scaling"]),
                seed=(fitting.seed, fitting.member),
            )
        codebooks = fitting.cache.get(CACHE_SECTION, self.borrowed, CodebookSet)
        if codebooks is None:
            raise BoawError(
                f"The borrowed codebooks {self.borrowed} are not in the cache at "
                f"{fitting.cache.root}. That folder must be writable. Then run again with "
                "--codebook, which fetches them."
            )
        return codebooks.seeds[fitting.member]
