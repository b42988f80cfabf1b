"""Compare the search's two rules by nested cross-validation, on training speakers alone."""

from collections import defaultdict
from statistics import fmean

from common import corpora_parser, print_table

import boaw_mlops

OUTER_FOLDS = 6


def main():
    rows = defaultdict(dict)
    for corpus, manifest in corpora_parser(__doc__).parse_args().corpora.items():
        for preset in ("default", "classic"):
            for rule in ("best", "steady"):
                changes = {"search.rule": rule, "outer_folds": OUTER_FOLDS}
                summary = boaw_mlops.run(manifest, boaw_mlops.load_settings(preset, None, changes))
                rows[f"{preset}, {rule}"][corpus] = 100 * summary.nested
    print_table("Nested UAR %", {n: row | {"mean": fmean(row.values())} for n, row in rows.items()})


if __name__ == "__main__":
    main()
