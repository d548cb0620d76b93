"""Plot the empirically standardised statistics along the scanned regions, and EHH decay around a site."""

from srsflow.figures.statistics import plot_ehh_decay, plot_region
from srsflow.figures.style import save_plot
from srsflow.kinds.selection_scan.kind import format_vcf_credit
from srsflow.popgen.statistics.api import ALL_SAMPLES_LABEL
from srsflow.popgen.statistics.shards import VcfProfile, compute_decay_plot_data, load_site_plot_data
from srsflow.workflow.job import start_job

settings = start_job(snakemake)
vcf_profile, attribution = VcfProfile.read_json(snakemake.input.vcf_profile), format_vcf_credit(settings)
sites, site_count = load_site_plot_data(snakemake.input.sites)
figure = plot_region(sites, settings.target or ALL_SAMPLES_LABEL, site_count, vcf_profile.mode)
save_plot(figure, snakemake.output.statistics, attribution)
curves = compute_decay_plot_data(snakemake.input.vcfs, settings, vcf_profile, sites)
save_plot(plot_ehh_decay(curves, settings.ehh_cutoff), snakemake.output.ehh_decay, attribution)
