"""Poolers turn a piece's frames into one vector. A stream holds the settings of a kind."""

from typing import Annotated

from pydantic import Field

from boaw_mlops.poolers.bag import Boaw as Boaw
from boaw_mlops.poolers.boaw import BoawStream as BoawStream
from boaw_mlops.poolers.borrowed import CodebookSet as CodebookSet
from boaw_mlops.poolers.fisher import Fisher as Fisher
from boaw_mlops.poolers.fisher import FisherStream as FisherStream
from boaw_mlops.poolers.fisher import ResidualBag as ResidualBag
from boaw_mlops.poolers.summaries import Summary as Summary
from boaw_mlops.poolers.summaries import SummaryStream as SummaryStream
from boaw_mlops.poolers.xvector import XVector as XVector
from boaw_mlops.poolers.xvector import XVectorStream as XVectorStream

Stream = Annotated[
    BoawStream | FisherStream | SummaryStream | XVectorStream, Field(discriminator="encoder")
]
Pooler = Annotated[Boaw | Fisher | ResidualBag | Summary | XVector, Field(discriminator="kind")]
