from .config.settings import load_settings as load_settings
from .corpus.settings import DataSettings as DataSettings
from .errors import BoawError as BoawError
from .errors import InputError as InputError
from .registry.exporting import export as export
from .registry.publishing import register as register
from .tracking.flavor import log_model as log_model
from .tracking.flavor import save_model as save_model
from .tracking.loading import load_model as load_model
from .workflow.checking import check as check
from .workflow.codebooks import learn_codebooks as learn_codebooks
from .workflow.comparison import compare as compare
from .workflow.embedding import embed as embed
from .workflow.enrolment import enrol as enrol
from .workflow.evaluation import evaluate as evaluate
from .workflow.labelling import label as label
from .workflow.labelling import suggest as suggest
from .workflow.prediction import predict as predict
from .workflow.promotion import promote as promote
from .workflow.running import run as run
from .workflow.serving import serve as serve

__version__: str
