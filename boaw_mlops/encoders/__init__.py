"""Encoders turn an utterance's frames into one vector. A stream holds the settings of a kind."""

from typing import Annotated

from pydantic import Field

from boaw_mlops.encoders.bag import Boaw
from boaw_mlops.encoders.boaw import BoawStream
from boaw_mlops.encoders.borrowed import CodebookSet
from boaw_mlops.encoders.fisher import Fisher, FisherStream
from boaw_mlops.encoders.pooling import Summary, SummaryStream
from boaw_mlops.encoders.xvector import XVector, XVectorStream

Stream = Annotated[
    BoawStream | FisherStream | SummaryStream | XVectorStream, Field(discriminator="encoder")
]
Encoder = Annotated[Boaw | Fisher | Summary | XVector, Field(discriminator="kind")]

__all__ = [
    "Boaw",
    "BoawStream",
    "CodebookSet",
    "Encoder",
    "Fisher",
    "FisherStream",
    "Stream",
    "Summary",
    "SummaryStream",
    "XVector",
    "XVectorStream",
]
