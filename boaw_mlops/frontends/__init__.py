"""Front ends turn a waveform into frames, or into summaries of the whole utterance."""

from typing import Annotated

from pydantic import AfterValidator, Field

from boaw_mlops.frontends.functionals import Functionals as Functionals
from boaw_mlops.frontends.mfcc import Mfcc as Mfcc
from boaw_mlops.frontends.pretrained import Pretrained as Pretrained
from boaw_mlops.frontends.smile import OpenSmile as OpenSmile
from boaw_mlops.frontends.table import FeatureTable as FeatureTable
from boaw_mlops.frontends.voiceprint import Voiceprint as Voiceprint

FrontEnd = Annotated[
    Mfcc | Functionals | OpenSmile | Pretrained | Voiceprint | FeatureTable,
    Field(discriminator="kind"),
]


def _require_frames(frontend: FrontEnd) -> FrontEnd:
    if not frontend.gives_frames:
        raise ValueError(
            f"this stream needs frames, but the front end {type(frontend).__name__} gives "
            "summaries of whole utterances. Use a front end that gives frames, such as 'mfcc', "
            "or encoder = 'summary'"
        )
    return frontend


FrameFrontEnd = Annotated[FrontEnd, AfterValidator(_require_frames)]
