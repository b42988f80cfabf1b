"""Score a preset on every corpus, with global and with speaker-wise scaling."""

from collections import defaultdict
from statistics import fmean

from common import corpora_parser, print_table, print_uars

import boaw_mlops


def main():
    parser = corpora_parser(__doc__)
    parser.add_argument("--preset", default="default")
    arguments = parser.parse_args()
    for scaling in (False, True):
        settings = boaw_mlops.load_settings(arguments.preset, changes={"speaker_scaling": scaling})
        rows, choices = defaultdict(dict), defaultdict(dict)
        for corpus, manifest in arguments.corpora.items():
            summary = boaw_mlops.run(manifest, settings)
            for name, stream in summary.streams.items():
                if len(stream.member_cv) > 1:
                    members = fmean(stream.member_cv), fmean(stream.member_test)
                    rows[f"{name}, mean member"][corpus] = members
                rows[name][corpus] = stream.cv, stream.test
                choices[name][corpus] = f"{stream.params}, weight {stream.weight}"
            rows["model"][corpus] = summary.cv, summary.test
            if scaling:
                rows["model, clustered speakers"][corpus] = None, summary.test_clustered
                rows["model, one utterance at a time"][corpus] = None, summary.test_single
                for measure, value in summary.clustering.items():
                    choices[f"clustering: {measure}"][corpus] = value
        print_uars(f"{arguments.preset}, {'speaker-wise' if scaling else 'global'} scaling", rows)
        print_table("Choices", choices, digits=2)


if __name__ == "__main__":
    main()
