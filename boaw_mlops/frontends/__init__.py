"""Front ends turn a waveform into frames, or into summaries of the whole utterance."""

from typing import Annotated

from pydantic import Field

from boaw_mlops.frontends.functionals import Functionals
from boaw_mlops.frontends.mfcc import Mfcc
from boaw_mlops.frontends.pretrained import Pretrained
from boaw_mlops.frontends.smile import OpenSmile
from boaw_mlops.frontends.table import FeatureTable
from boaw_mlops.frontends.voiceprint import Voiceprint

FrontEnd = Annotated[
    Mfcc | Functionals | OpenSmile | Pretrained | Voiceprint | FeatureTable,
    Field(discriminator="kind"),
]

__all__ = [
    "FeatureTable",
    "FrontEnd",
    "Functionals",
    "Mfcc",
    "OpenSmile",
    "Pretrained",
    "Voiceprint",
]
