"""The tables of the corpus-independence paper: does it matter where a codebook comes from?

As in that paper, the frames are the 65 ComParE descriptors with their deltas, and one codebook
of 32 to 2,048 words per half serves all folds. Needs the opensmile extra.
"""

from collections import defaultdict
from itertools import product

from common import corpora_parser, print_uars

import boaw_mlops

PROTOCOL = {
    "streams.compare": False,
    "streams.boaw.frontend": {"kind": "opensmile", "features": "compare-frames"},
    "streams.boaw.N": [64, 128, 256, 512, 1024, 2048, 4096],
    "streams.boaw.C": [1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1],
    "streams.boaw.every_size": False,
}


def main():
    parser = corpora_parser(__doc__)
    parser.add_argument("--members", type=int, default=1, help="the paper uses a single seed")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 3, 10])
    arguments = parser.parse_args()
    corpora = arguments.corpora

    def score(target, source, scaling, a, hours=None):
        changes = {
            **PROTOCOL,
            "streams.boaw.members": arguments.members,
            "streams.boaw.frame_scaling": scaling,
        }
        settings = boaw_mlops.load_settings("paper", changes=changes)
        uri = boaw_mlops.learn_codebooks(corpora[source], settings, hours=hours)
        changes |= {"codebook": uri, "streams.boaw.a": a}
        summary = boaw_mlops.run(
            corpora[target], boaw_mlops.load_settings("paper", changes=changes)
        )
        return summary.cv, summary.test

    rows = defaultdict(dict)
    for scaling, a, source, target in product(("minmax", "standard"), (5, 10), corpora, corpora):
        rows[f"{scaling}, a = {a}, from {source}"][target] = score(target, source, scaling, a)
    print_uars("The codebook's corpus", rows)

    # Each corpus borrows from the next, so that none uses its own audio.
    names, rows = list(corpora), defaultdict(dict)
    for minutes in [*arguments.minutes, None]:
        for target, source in zip(names, names[1:] + names[:1], strict=True):
            row = f"first {minutes:g} min" if minutes else "all training audio"
            rows[row][target] = score(target, source, "standard", 5, minutes and minutes / 60)
    print_uars("The amount of codebook audio: standard, a = 5, from the next corpus", rows)


if __name__ == "__main__":
    main()
