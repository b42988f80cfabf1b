"""ELAN's annotation documents. pympi is not used, since it needs optional parts of them."""

import glob
import math
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from boaw_mlops.corpus.readers.tables import Cells, Source, files_below, read_text
from boaw_mlops.corpus.readers.tiers import Interval, Tier, labelled_segments
from boaw_mlops.corpus.text import is_audio
from boaw_mlops.errors import InputError


def segments(path: Path, source: Source) -> Iterator[Cells]:
    try:
        document = ElementTree.fromstring(read_text(path, source.settings).lstrip())
        link, offset = _medium(document, path, source)
        tiers = list(_tiers(document, offset))
    except (ElementTree.ParseError, LookupError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a whole ELAN file ({error}). Save it in ELAN.") from error
    if not tiers:
        return iter(())
    return ({"file": link, **cells} for cells in labelled_segments(tiers, path, source))


def _medium(document: Element, path: Path, source: Source) -> tuple[str, int]:
    """Give the recording, and the millisecond in it at which the document's time starts."""
    if document.tag != "ANNOTATION_DOCUMENT":
        raise ValueError(f"its root is {document.tag}")
    media = document.findall("HEADER/MEDIA_DESCRIPTOR")
    sounds = [each for each in media if each.get("MIME_TYPE", "").startswith("audio")] or media
    if not sounds:
        return "", 0
    named = [each for each in sounds if PurePosixPath(_link(each)).stem == path.stem]
    chosen = (named or sounds)[0]
    link, offset = _link(chosen), int(chosen.get("TIME_ORIGIN", 0))
    # A document that was saved under a new name, as a template is, keeps the old link.
    if path.stem not in {PurePosixPath(_link(m)).stem for m in media} and _has_namesake(
        path, source
    ):
        source.warn(f"{path} links {link!r}, but the recording with its own name is used.")
        return "", offset
    if sounds[1:] and not named:
        source.warn(f"{path} links several recordings. The first is used: {link!r}.")
    return link, offset


def _has_namesake(path: Path, source: Source) -> bool:
    folder = source.folder
    home = (source.settings.audio_root or folder).expanduser() / path.parent.relative_to(folder)
    alike = files_below(home, f"{glob.escape(path.stem)}.*")
    return any(is_audio(file) and file.stem == path.stem for file in alike)


def _link(medium: Element) -> str:
    url = medium.get("RELATIVE_MEDIA_URL") or medium.get("MEDIA_URL", "")
    return unquote(re.sub("^file:(?://)?", "", url)).replace("\\", "/")


def _tiers(document: Element, offset: int) -> Iterator[Tier]:
    slots = {
        slot.get("TIME_SLOT_ID"): (float(slot.get("TIME_VALUE", math.nan)) + offset) / 1000
        for slot in document.iterfind("TIME_ORDER/TIME_SLOT")
    }
    notes = {note.get("ANNOTATION_ID"): note for note in document.iterfind("TIER/ANNOTATION/*")}
    tiers = {tier.attrib["TIER_ID"]: tier for tier in document.iterfind("TIER")}

    def times(note: Element) -> tuple[float, float]:
        if parent := note.get("ANNOTATION_REF"):
            return times(notes[parent])
        return slots[note.attrib["TIME_SLOT_REF1"]], slots[note.attrib["TIME_SLOT_REF2"]]

    def participant(title: str) -> str:
        parent = tiers[title].get("PARENT_REF")
        own = tiers[title].get("PARTICIPANT", "").strip()
        return own or (participant(parent) if parent else "") or title.partition("@")[2]

    for title, tier in tiers.items():
        intervals = [
            Interval(note.findtext("ANNOTATION_VALUE", "").strip(), *times(note))
            for note in tier.iterfind("ANNOTATION/*")
        ]
        if intervals or title != "default":  # Every new document has that tier.
            who = participant(title)
            name = _without(who, title) or tier.get("LINGUISTIC_TYPE_REF", title)
            yield Tier(name, intervals, {"speaker": who} if who else {})


def _without(participant: str, title: str) -> str:
    """Remove the participant from a tier's name.

    >>> _without("Ann", "tone@A"), _without("Ann", "Ann_tone"), _without("A", "Anger")
    ('tone', 'tone', 'Anger')
    """
    who = re.escape(participant)
    own = rf"|^{who}(?:[\W_]+|$)|[\W_]+{who}$" if participant else ""
    return re.sub(f"@.*{own}", "", title, flags=re.IGNORECASE)
