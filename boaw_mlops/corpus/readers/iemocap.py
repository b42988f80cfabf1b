"""IEMOCAP's files of ratings. They are not read, but one command makes a table of them."""

from boaw_mlops.corpus.readers.tables import Source, Table
from boaw_mlops.errors import InputError

_RATINGS = "Session*/dialog/EmoEvaluation"


def recognises(source: Source) -> bool:
    path, settings = source.path.absolute(), source.settings
    if path.match(f"{_RATINGS}/*.txt") or path.match(_RATINGS):
        return True
    lacks_labels = (
        source.needed and not settings.labels and "{label" not in (settings.pattern or "")
    )
    return bool(lacks_labels) and any(path.glob(_RATINGS))


def read(source: Source) -> Table:
    raise InputError(
        f"{source} holds IEMOCAP's ratings, which are not a table. In the folder that has "
        "Session1, list the utterances on which the raters agree, and check that list:\n"
        r"""  awk 'BEGIN {print "file,label"} /^\[/ && $5 != "xxx" {print $4 "," $5}' """
        f"{_RATINGS}/*.txt > labels.csv\n"
        "  boaw check labels.csv --pattern 'Ses{n:digits}*_{sex:letters}???' "
        "--speaker-column '{n}{sex}'"
    )
