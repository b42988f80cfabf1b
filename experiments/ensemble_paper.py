"""Tables II and III of the ensemble BoAW paper, and the numbers behind its Figures 2 to 8.

Each run's report has the figures themselves. Needs the opensmile extra.
"""

from collections import defaultdict

from common import corpora_parser, print_table, print_uars, report_table

import boaw_mlops


def main():
    corpora = corpora_parser(__doc__).parse_args().corpora
    rows, spread, correlations = defaultdict(dict), defaultdict(dict), defaultdict(dict)
    for corpus, manifest in corpora.items():
        summary = boaw_mlops.run(manifest, boaw_mlops.load_settings("paper"))
        compare = summary.streams["compare"]
        rows["ComParE functionals"][corpus] = compare.cv, compare.test
        for row in report_table(summary, "paper_boaw").itertuples():
            name = f"{'ComParE + ' * row.fused}BoAW, {row.system}{' (oracle)' * row.oracle}"
            rows[name][corpus] = row.cv, row.test

        sizes = report_table(summary, "score_by_size_boaw").query("set == 'test' and not fused")
        spread["best less worst seed, mean over N"][corpus] = (
            100 * (sizes["max"] - sizes["min"]).mean()
        )
        gain = 100 * (sizes["ensemble"] - sizes["mean"])
        spread["ensemble less mean seed, mean over N"][corpus] = gain.mean()
        spread["sizes at which the ensemble wins"][corpus] = f"{(gain > 0).sum()} of {len(gain)}"
        subsets = report_table(summary, "subsets_by_size_boaw").query("set == 'test'")
        for m, group in subsets.groupby("members"):
            width = 100 * (group["p95"] - group["p5"]).mean()
            spread[f"95th less 5th percentile, {m} members"][corpus] = width

        alone = report_table(summary, "correlations_boaw").query("not fused").iloc[0]
        for name in ("raw", "size_removed", "size_means"):
            correlations[name.replace("_", " ")][corpus] = alone[name]
    print_uars("Tables II and III", rows)
    print_table("The seed's effect on test UAR, in points", spread)
    print_table("Pearson's r between the seed models' CV and test scores", correlations, digits=2)


if __name__ == "__main__":
    main()
