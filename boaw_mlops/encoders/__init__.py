"""Encoders turn an utterance's frames into one vector. A stream holds the settings of a kind."""

from typing import Annotated

from pydantic import Field

from boaw_mlops.encoders.bag import Boaw as Boaw
from boaw_mlops.encoders.boaw import BoawStream as BoawStream
from boaw_mlops.encoders.borrowed import CodebookSet as CodebookSet
from boaw_mlops.encoders.fisher import Fisher as Fisher
from boaw_mlops.encoders.fisher import FisherStream as FisherStream
from boaw_mlops.encoders.pooling import Summary as Summary
from boaw_mlops.encoders.pooling import SummaryStream as SummaryStream
from boaw_mlops.encoders.xvector import XVector as XVector
from boaw_mlops.encoders.xvector import XVectorStream as XVectorStream

Stream = Annotated[
    BoawStream | FisherStream | SummaryStream | XVectorStream, Field(discriminator="encoder")
]
Encoder = Annotated[Boaw | Fisher | Summary | XVector, Field(discriminator="kind")]
