"""Labels, speakers and other fields, from the paths of recordings."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from boaw_mlops.corpus.findings import itemise, listed
from boaw_mlops.errors import InputError

_READY_MADE = {
    "emodb": (
        r"(?P<speaker>\d\d)(?P<text>[ab]\d\d)(?P<label>[WLEAFTN])[a-z]\.\w+",
        {
            "W": "anger",
            "L": "boredom",
            "E": "disgust",
            "A": "fear",
            "F": "happiness",
            "T": "sadness",
            "N": "neutral",
        },
    ),
    "ravdess": (
        r"0[13]-(?P<vocal_channel>0[12])-(?P<label>0[1-8])-(?P<intensity>0[12])-"
        r"(?P<statement>0[12])-0[12]-(?P<speaker>\d\d)\.\w+",
        {
            "01": "neutral",
            "02": "calm",
            "03": "happy",
            "04": "sad",
            "05": "angry",
            "06": "fearful",
            "07": "disgust",
            "08": "surprised",
        },
    ),
    "crema-d": (
        r"(?P<speaker>\d{4})_(?P<sentence>[A-Z]{3})_(?P<label>ANG|DIS|FEA|HAP|NEU|SAD)_"
        r"(?P<level>[A-Z]+)\.\w+",
        {
            "ANG": "anger",
            "DIS": "disgust",
            "FEA": "fear",
            "HAP": "happiness",
            "NEU": "neutral",
            "SAD": "sadness",
        },
    ),
}
"""An expression for the end of a path, and the words for its label codes."""

_TOKEN = re.compile(r"\{([A-Za-z]\w*)(?::(letters|digits))?\}|\*\*/|.", re.ASCII)
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
_FIELDS = {None: "[^/]+?", "letters": r"[^\W\d_]++", "digits": r"\d++"}
_WORD = re.compile(r"[^\W\d_]+|\d+")


@dataclass(frozen=True)
class _Form:
    """One of the forms that a pattern joins with `|`."""

    expression: re.Pattern[str]
    words: Mapping[str, str] = field(default_factory=dict)
    open_ended: Sequence[str] = ()
    """The fields that `*` follows at once, so that they take one character."""


class Pattern:
    def __init__(self, text: str) -> None:
        self._text = text
        self._forms = [_form(each.strip()) for each in text.split("|")]
        self.fields = list(dict.fromkeys(n for f in self._forms for n in f.expression.groupindex))

    def read(self, paths: Sequence[str]) -> list[list[str] | None]:
        """Give each path's fields, or None if it does not fit."""
        cut: dict[tuple[str, str], set[str]] = defaultdict(set)
        rows = [next(self._readings(path, cut), None) for path in paths]
        merged = [
            f"{{{name}}} is {value!r} for {listed(words)}"
            for (name, value), words in sorted(cut.items())
            if len(words) > 1
        ]
        if merged:
            raise InputError(
                f"{itemise(f'The pattern {self._text!r} merges different names', merged)}\n"
                "A field before `*` takes one character. For a whole run, write {NAME:letters} "
                "or {NAME:digits}. If one character is meant, write {NAME}?*."
            )
        return rows

    def _readings(self, path: str, cut: Mapping[tuple[str, str], set[str]]) -> Iterator[list[str]]:
        for form in self._forms:
            if match := form.expression.fullmatch(path):
                found = match.groupdict()
                if form.words:
                    found["label"] = form.words[found["label"].upper()]
                for name in form.open_ended:
                    if word := _WORD.match(path, match.start(name)):
                        cut[name, found[name]].add(word[0])
                yield [found.get(name, "").strip() for name in self.fields]


def _form(text: str) -> _Form:
    ending, words = _READY_MADE.get(text.lower()) or (_translate(text), {})
    expression = re.compile(f"(?:[^/]*/)*?{ending}", re.IGNORECASE)
    return _Form(expression, words, re.findall(r"\{([A-Za-z]\w*)\}\*", text, re.ASCII))


def _translate(pattern: str) -> str:
    """Turn a path pattern into a regular expression whose fields take as little as they can."""
    parts, names = [], set()
    for token in _TOKEN.finditer(pattern.replace("\\", "/").removeprefix("./")):
        if name := token[1]:
            parts.append(f"(?P={name})" if name in names else f"(?P<{name}>{_FIELDS[token[2]]})")
            names.add(name)
        else:
            parts.append(_WILDCARDS.get(token[0]) or re.escape(token[0]))
    if not names:
        raise InputError(
            f"The pattern {pattern!r} has no fields. Write one such as "
            f"'{{label}}/{{speaker}}_*.wav', or use {', '.join(_READY_MADE)}."
        )
    # A pattern may leave out the suffix, which must not become part of a label.
    return "".join(parts) + r"(?:\.\w+)?"
