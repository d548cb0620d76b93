"""The report's table captions, summary paragraphs and methods text for a selection scan."""

from importlib.metadata import version

import numpy as np
import pandas as pd

from srsflow.kinds.common.interface import ResultTables
from srsflow.popgen.names import (
    BALANCING,
    BALANCING_AGE_RANGE,
    BASELINE_LABEL,
    HARD_SWEEP,
    MATCHED_SPLIT,
    MODEL_LABEL,
    NEUTRAL,
    PARTIAL_SWEEP,
    SCANNED_SOURCE,
    SOFT_SWEEP,
    UNMATCHED_SPLIT,
)

REGION_TABLE_CAPTIONS = {
    "candidates": (
        "The regions that pass the false discovery rate, strongest first. The site lies from start to end in about "
        "nine cases of ten, most likely near the peak. The score is -log10 of the p-value. reliable says whether "
        "the region is like the simulations of its class. selection_strength is a sweep's 2Ns, with a 90% interval."
    ),
    "regions": (
        "All peaks, ranked. Most are neutral: the q-value says what share of those down to a row is false. Where no "
        "neutral model fits, the score and the percentile only give a peak's rank in this genome."
    ),
    "artifacts": (
        "Inversions and collapsed duplications, which are not evidence of selection. snps counts a duplication's SNPs, "
        "or those that tag an inversion, and frequency is that of its rarer arrangement."
    ),
    "power": (
        "The share of held-out simulations that this scan would have called, by class and strength, with how well "
        "those were placed. N is the effective size."
    ),
    "model_fit": "The genome beside simulations of its neutral model.",
    "scan_summary": "The data as the scan saw it, and the neutral model's rates.",
    "scanned_records": "What became of the VCFs' records in the scan for regions.",
}
TABLE_CAPTIONS = REGION_TABLE_CAPTIONS | {
    "metrics": (
        "ROC AUC of selected against neutral sites of the test replicates, with 95% intervals. The split "
        "frequency_matched sets each selected site against neutral ones of its frequency, and is the one to "
        "quote: against all neutral sites (test), frequency alone does well."
    ),
    "calls_by_frequency": (
        "The share of test sites that are called selected, by derived allele frequency: the false positive "
        "rate for neutral sites, and the power for selected ones."
    ),
    "sources": (
        "For each source of sites: how many are flagged as unlike every class, called selected, and called with "
        "the called class vouching for them; the SRS; and the mean number and shares of missing attributes."
    ),
    "missing_by_srs": "The mean number of missing attributes, and the share missing each, by source and SRS.",
    "account": "What became of the VCFs' records, and why scores are undefined.",
}
SOURCE_LABEL_TEMPLATES = {
    "test": "{} sites",
    "linked": "all sites of {} regions",
    "vcf_size": "{} sites, at the VCF's sample sizes",
}
CLASS_DISPLAY_NAMES = {
    HARD_SWEEP: "hard sweep",
    PARTIAL_SWEEP: "partial sweep",
    SOFT_SWEEP: "soft sweep",
    BALANCING: "balancing selection",
}


def format_length(bp: float) -> str:
    """Format the length `bp` with 3 significant digits and a unit from bp to Gb."""
    unit, size = next(
        ((unit, size) for unit, size in (("Gb", 1e9), ("Mb", 1e6), ("kb", 1e3)) if bp >= size), ("bp", 1)
    )
    return f"{float(f'{bp / size:.3g}'):g} {unit}"


class ScanSummary(dict[str, str]):
    """The items of scan_summary.tsv, as strings."""

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> ScanSummary:
        """Read the columns `item` and `value` of `table`."""
        return cls(zip(table["item"], table["value"].astype(str), strict=True))

    def get_bool(self, item: str) -> bool:
        """Parse the value of `item` as a boolean."""
        return self[item] == "True"

    def get_float(self, item: str) -> float:
        """Parse the value of `item` as a number."""
        return float(self[item])

    @property
    def has_p_values(self) -> bool:
        return self.get_bool("long_enough_to_fit") or self["history"] != "fitted"

    @property
    def has_calibrated_scores(self) -> bool:
        return self.has_p_values and self.get("ranking") != "empirical"

    @property
    def assumed_rate(self) -> str:
        """The rate that sets the scale of a fitted history."""
        rate = "recombination" if self.get_bool("sparse_snps") else "mutation"
        return f"a {rate} rate of {self[f'{rate}_rate']} per bp and generation"


def build_summary(tables: ResultTables) -> list[str]:
    """Return the report's summary paragraphs on the regions and the sites in `tables`."""
    region_summary = build_region_summary(tables) if "scan_summary" in tables else []
    return region_summary + (_build_site_summary(tables) if "metrics" in tables else [])


def _build_site_summary(tables: ResultTables) -> list[str]:
    sentences = []
    for name, rows in tables["metrics"].groupby("class", sort=False):
        auc, low, high = (rows.set_index(["split", "model"])[key] for key in ("value", "low", "high"))
        matched, unmatched = (MATCHED_SPLIT, MODEL_LABEL), (UNMATCHED_SPLIT, MODEL_LABEL)
        sentences.append(
            f"Simulated '{name}' sites were told from neutral sites of the same frequency with an AUC of "
            f"{auc[matched]:.2f} (95% interval {low[matched]:.2f} to {high[matched]:.2f}), "
            f"where frequency alone gets {auc[MATCHED_SPLIT, BASELINE_LABEL]:.2f}. Against all neutral sites "
            f"the two get {auc[unmatched]:.2f} and {auc[UNMATCHED_SPLIT, BASELINE_LABEL]:.2f}."
        )
    positive_rates = tables["calls_by_frequency"]
    (neutral, neutral_equal_priors), (selected, selected_equal_priors) = (
        np.average(rows[["called", "called_at_equal_priors"]], axis=0, weights=rows["sites"])
        for rows in (
            positive_rates[positive_rates["class"] == NEUTRAL],
            positive_rates[positive_rates["class"] != NEUTRAL],
        )
    )
    sentences.append(
        f"With this analysis's priors, {selected:.0%} of selected and {neutral:.2%} of neutral test sites were "
        f"called selected; with equal priors, {selected_equal_priors:.0%} and {neutral_equal_priors:.1%}."
    )
    sources = tables["sources"].set_index("source")
    if SCANNED_SOURCE in sources.index:
        observed, simulated = (
            sources.loc[SCANNED_SOURCE],
            sources.loc[SOURCE_LABEL_TEMPLATES["test"].format(NEUTRAL)],
        )
        sentences.append(
            f"Of {observed['sites']:,.0f} scanned sites, "
            f"{observed['flagged'] / observed['sites']:.1%} are flagged as unlike "
            f"their predicted class and {observed['undecided'] / observed['sites']:.1%} have no verdict, against "
            f"{simulated['flagged'] / simulated['sites']:.1%} and {simulated['undecided'] / simulated['sites']:.1%} "
            "of neutral test sites. "
            f"{observed['called']:,.0f} were called selected, {observed['called_reliably']:,.0f} of them reliably."
        )
    return sentences


def build_region_summary(tables: ResultTables) -> list[str]:
    """Return paragraphs on the model fit, the candidates, the power and any caveats in `tables`."""
    summary = ScanSummary.from_table(tables["scan_summary"])
    if "problem" in summary:
        return [f"No regions were looked for. {summary['problem']}"]
    candidates = _describe_candidates(summary, tables["candidates"], tables["regions"])
    paragraphs = [f"{_describe_model_fit(summary, tables['model_fit'])} {candidates}"]
    if summary.get("ranking") == "empirical":
        subject = "Apart from the candidates, the regions" if len(tables["candidates"]) else "The regions"
        paragraphs[0] += (
            f" {subject} have only empirical percentiles, from the detector together with windows of iHS, nSL, iHH12 "
            "and diversity. A genome without selection has a top percentile too."
        )
    if summary.has_p_values:
        paragraphs.append(_describe_power(tables["power"]))
    return paragraphs + _build_notes(summary, tables["scanned_records"])


def _describe_model_fit(summary: ScanSummary, checks: pd.DataFrame) -> str:
    length = format_length(summary.get_float("accessible_bp"))
    if not summary.has_p_values:
        return (
            f"At {length}, the VCF is too short to fit a neutral model to, so its regions are ranked without p-values "
            "or q-values. Scan the whole genome, or name a model with --demography or --stdpopsim (in a config, "
            "demography: or stdpopsim:)."
        )
    if not summary.get_bool("long_enough_to_fit"):
        return (
            f"At {length}, the VCF is too short to tell whether the neutral model {summary['history']} fits it. The "
            "q-values take that model as true."
        )
    model = (
        "fitted neutral model" if summary["history"] == "fitted" else f"neutral model {summary['history']}"
    )
    causes = checks["cause"][~checks["fits"].astype(bool)]
    if causes.empty:
        return f"The {model} fits the genome, in all {len(checks)} checks."
    return (
        f"The {model} does not fit the genome: {'; '.join(causes)}. The null was widened to what the "
        "genome itself shows, which guards against false discoveries but costs power. If the sample mixes "
        "populations or families, scan each population's unrelated members on their own (--samples, --target)."
    )


def _describe_region(region: pd.Series) -> str:
    genes = f", nearest gene {str(region['genes']).split(';')[0]}" if pd.notna(region["genes"]) else ""
    q_value = f", q = {region['q_value']:.2g}" if pd.notna(region["q_value"]) else ""
    interval = f"{region['chrom']}:{region['start']:,}-{region['end']:,}"
    return f"{interval} ({CLASS_DISPLAY_NAMES[region['class']]}{q_value}{genes})"


def _describe_candidates(summary: ScanSummary, candidates: pd.DataFrame, regions: pd.DataFrame) -> str:
    top_peak_text = f" The highest peak is {_describe_region(regions.iloc[0])}." if len(regions) else ""
    if not summary.has_p_values:
        return f"There are no candidates without q-values.{top_peak_text}"
    threshold_text = (
        f"a false discovery rate of {summary['fdr']} in {format_length(summary.get_float('accessible_bp'))}"
    )
    if candidates.empty:
        return f"No region passes {threshold_text}.{top_peak_text}"
    counts = candidates["class"].value_counts()
    classes = ", ".join(
        f"{CLASS_DISPLAY_NAMES[name]}: {counts[name]:,}" for name in CLASS_DISPLAY_NAMES if name in counts
    )
    reliable = candidates["reliable"].astype("boolean")
    unreliable_count, undecided_count = (~reliable).sum(), reliable.isna().sum()
    reliability_text = f" Like the simulations of their class: {reliable.sum():,} of {len(candidates):,}"
    reliability_text += f" ({undecided_count:,} without a verdict)." if undecided_count else "."
    reliability_text += (
        " Look at the others for another cause, such as an inversion or faulty calls."
        if unreliable_count
        else ""
    )
    subject = "region passes" if len(candidates) == 1 else "regions pass"
    return f"{len(candidates):,} {subject} {threshold_text} ({classes}).{top_peak_text}{reliability_text}"


def _describe_power(power: pd.DataFrame) -> str:
    detected_counts = (power["power"] * power["replicates"]).groupby(power["class"]).sum()
    fractions = detected_counts / power.groupby("class")["replicates"].sum()
    sweeps = power[power["class"] != BALANCING]
    return (
        f"At this threshold the scan finds {fractions[HARD_SWEEP]:.0%} of simulated hard sweeps, "
        f"{fractions[PARTIAL_SWEEP]:.0%} of partial and {fractions[SOFT_SWEEP]:.0%} of soft ones "
        f"(2Ns from {sweeps['from'].min():,.0f} to {sweeps['to'].max():,.0f}), and "
        f"{fractions[BALANCING]:.0%} of balanced alleles "
        f"({BALANCING_AGE_RANGE[0]}N to {BALANCING_AGE_RANGE[1]}N generations old). "
        "Where the power is low, a lack of candidates does not show a lack of selection."
    )


def _build_notes(summary: ScanSummary, records: pd.DataFrame) -> list[str]:
    notes = []
    if missed_fraction := summary.get_float("missed_heterozygotes"):
        notes.append(
            f"Homozygotes are in excess outside runs of homozygosity, as if {missed_fraction:.1%} of heterozygotes "
            "were missed. The simulations miss as many."
        )
    if summary.get_bool("model_reused"):
        notes.append(
            "These VCFs are like those of an earlier run in this folder, whose model and simulations were used."
        )
    if flagged_count := int(summary.get("samples_flagged", 0)):
        outcome = (
            "were left out (--keep-all-samples keeps them)"
            if int(summary["samples_excluded"])
            else "were kept"
        )
        notes.append(
            f"Duplicates, close relatives and outliers among the samples {outcome}: {flagged_count:,}. The private "
            "file tables/excluded_samples.tsv names them."
        )
    if artifact_count := int(summary.get("artifacts", 0)):
        outcome = (
            "were left out of the fit and the scan"
            if int(summary["artifacts_excluded"])
            else "were scanned too"
        )
        notes.append(
            f"Inversions and collapsed duplications {outcome}: {artifact_count:,}. See tables/artifacts.tsv."
        )
    if summary.get_float("haplotypes") < summary.get_float("haplotypes_in_vcf"):
        notes.append(
            f"The scan used {summary['haplotypes']} of the target's {summary['haplotypes_in_vcf']} haplotypes."
        )
    if summary.get_float("outgroups_given") and not summary.get_float("outgroups_used"):
        notes.append(
            "The outgroups were not used: that takes a history with them (--demography or --stdpopsim)."
        )
    elif summary.get_float("outgroups_given") > summary.get_float("outgroups_used"):
        notes.append(f"The regions use the first {summary['outgroups_used']} outgroups.")
    if summary.get("contigs_with_genes") == "0":
        notes.append("The file of genes has none on any scanned contig. Are its contigs named as in the VCF?")
    skipped = records[records["outcome"].str.startswith("on a contig")]
    if len(skipped):
        listed = "; ".join(
            f"{count:,} {outcome}"
            for outcome, count in zip(skipped["outcome"], skipped["count"], strict=True)
        )
        notes.append(f"Some SNPs were not scanned: {listed}.")
    return notes


def _describe_cleaning(summary: ScanSummary) -> str:
    """Return a sentence for the excluded samples and one for the masked artifacts, where there are any."""
    templates = {
        "samples_excluded": "Duplicate, closely related and outlying samples (n = {:,}) were excluded first. ",
        "artifacts_excluded": "Putative inversions and collapsed duplications (n = {:,}) were masked. ",
    }
    return "".join(
        template.format(count) for item, template in templates.items() if (count := int(summary.get(item, 0)))
    )


def _describe_neutral_model(summary: ScanSummary) -> str:
    """Describe the model by the ratios that the data identify, which do not depend on an assumed rate."""
    get_float, get_bool = summary.get_float, summary.get_bool
    demography = (
        f"the demographic model {summary['history']}, with the mutation rate set by the density of SNPs"
    )
    if summary["history"] == "fitted":
        demography = (
            "a history of population sizes fitted to the folded site frequency spectrum, the decay of linkage "
            "disequilibrium and the sharing of haplotypes"
        )
    recombination = ""
    if get_bool("long_enough_to_fit") and not get_bool("sparse_snps"):
        ratio = get_float("recombination_rate") / get_float("mutation_rate")
        recombination = f", with {ratio:.2g} crossovers per mutation"
    properties = {
        "sample size, phase, missing calls, gaps and contig lengths": True,
        "ascertainment (a minimum allele age, and a retention rate for each allele frequency)": get_bool(
            "ascertained_snps"
        ),
        "clustering of SNPs in short loci": get_bool("clustered_snps"),
        f"switch errors ({get_float('switch_errors_per_mb'):.2g} per individual and Mb)": get_float(
            "switch_errors_per_mb"
        ),
        f"missed heterozygotes ({get_float('missed_heterozygotes'):.1%})": get_float("missed_heterozygotes"),
        f"inbreeding ({get_float('inbreeding'):.1%} of the genome autozygous)": get_float("inbreeding"),
    }
    return (
        f"The neutral model was {demography}{recombination}. Log-normal variation in the rates of recombination"
        f"{' around the genetic map' if get_bool('genetic_map') else ''} and mutation, long regions of low "
        "recombination, and background selection (Hudson and Kaplan 1995) as a local effective size that follows the "
        f"recombination rate{' and the density of genes' if get_bool('genes_in_model') else ''} were "
        f"{'fitted to the genome' if get_bool('long_enough_to_fit') else 'assumed'}. Simulations under the "
        "sequentially Markov coalescent had the data's "
        f"{'; its '.join(name for name, is_present in properties.items() if is_present)}."
    )


def describe_methods(tables: ResultTables) -> str:
    """Return the methods paragraph for the region scan in `tables`, or an empty string if none ran."""
    if "scan_summary" not in tables or "problem" in (
        summary := ScanSummary.from_table(tables["scan_summary"])
    ):
        return ""
    get_float = summary.get_float
    outgroups = ", and differentiation from the outgroups" if get_float("outgroups_used") else ""
    text = (
        f"We scanned {get_float('snps'):,.0f} SNPs over {format_length(get_float('accessible_bp'))} in "
        f"{summary['haplotypes']} haplotypes ({summary['calls']}, "
        f"{'with' if summary.get_bool('polarised') else 'without'} ancestral alleles; "
        f"{get_float('missing_calls'):.1%} of calls missing) with srsflow {version('srsflow')}. "
        f"{_describe_cleaning(summary)}{_describe_neutral_model(summary)} Neural networks were "
        f"trained on {get_float('sweep_replicates'):,.0f} simulated hard, partial and soft sweeps, and on neutral "
        f"regions, from the diversity, frequency spectrum, linkage disequilibrium and haplotype sharing{outgroups} "
        f"in and around windows of {format_length(get_float('window_bp'))}; another was trained on old "
        "balanced alleles, in windows a tenth as wide. A further network estimated each sweep's 2Ns, with a 90% "
        "interval from its errors on held-out simulations. "
    )
    if summary.get("ranking") == "empirical":
        text += (
            "Regions were ranked by combining the empirical ranks of the detector and of windows of iHS, nSL, iHH12 "
            "and diversity. "
        )
    if not summary.has_p_values:
        return text + "The data was too short to calibrate the scores, which only rank the regions."
    null = ""
    if summary.get_bool("long_enough_to_fit"):
        null = " The null was stretched if the genome had more middling peaks than the simulations"
        null += (
            ", and widened to the genome's own peaks because the model did not fit."
            if summary.get_bool("null_widened")
            else "."
        )
    return (
        f"{text}Each peak's p-value is its rank among the peaks of {format_length(get_float('null_bp'))} of neutral "
        f"simulations, with an exponential fit to their tail.{null} We report the regions that pass a false discovery "
        f"rate of {summary['fdr']} (Benjamini and Hochberg), over sweeps and balancing selection together. SWIF(r)'s "
        "reliability score (Ahlquist et al. 2023) tested whether each region is like the simulations of its class."
    )
