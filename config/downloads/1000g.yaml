# 1000 Genomes phase 3 (GRCh37), and the genetic maps that come with Beagle.
1000g/integrated_call_samples_v3.20130502.ALL.panel:
  url: https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/integrated_call_samples_v3.20130502.ALL.panel
  sha256: b4023dc6ee2d62ee89c8d4d347db4d348e65518d66d346574cdae7a4bbd76858
# The paper config reads two regions. These names may hold just those cuts; if absent, the chromosome is fetched.
1000g/chr7_CFTR_1Mb.allvariants.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr7.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr7_CFTR_1Mb.allvariants.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr7.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr2_LCT_2Mb.CEU.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr2.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr2_LCT_2Mb.CEU.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr2.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr1.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr1.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr1.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr1.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr2.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr2.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr2.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr2.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr3.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr3.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr3.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr3.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr4.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr4.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr4.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr4.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr5.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr5.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr5.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr5.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr6.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr6.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr6.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr6.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr7.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr7.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr7.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr7.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr8.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr8.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr8.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr8.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr9.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr9.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr9.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr9.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr10.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr10.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr10.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr10.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr11.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr11.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr11.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr11.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr12.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr12.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr12.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr12.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr13.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr13.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr13.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr13.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr14.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr14.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr14.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr14.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr15.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr15.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr15.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr15.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr16.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr16.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr16.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr16.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr17.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr17.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr17.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr17.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr18.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr18.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr18.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr18.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr19.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr19.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr19.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr19.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr20.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr20.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr20.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr20.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr21.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr21.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr21.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr21.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr22.vcf.gz: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr22.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz"}
1000g/chr22.vcf.gz.tbi: {url: "https://ftp.1000genomes.ebi.ac.uk/vol1/ftp/release/20130502/ALL.chr22.phase3_shapeit2_mvncall_integrated_v5b.20130502.genotypes.vcf.gz.tbi"}
1000g/chr1.b37.gmap.gz: {url: &maps "https://bochet.gcc.biostat.washington.edu/beagle/genetic_maps/plink.GRCh37.map.zip", member: plink.chr1.GRCh37.map}
1000g/chr2.b37.gmap.gz: {url: *maps, member: plink.chr2.GRCh37.map}
1000g/chr3.b37.gmap.gz: {url: *maps, member: plink.chr3.GRCh37.map}
1000g/chr4.b37.gmap.gz: {url: *maps, member: plink.chr4.GRCh37.map}
1000g/chr5.b37.gmap.gz: {url: *maps, member: plink.chr5.GRCh37.map}
1000g/chr6.b37.gmap.gz: {url: *maps, member: plink.chr6.GRCh37.map}
1000g/chr7.b37.gmap.gz: {url: *maps, member: plink.chr7.GRCh37.map}
1000g/chr8.b37.gmap.gz: {url: *maps, member: plink.chr8.GRCh37.map}
1000g/chr9.b37.gmap.gz: {url: *maps, member: plink.chr9.GRCh37.map}
1000g/chr10.b37.gmap.gz: {url: *maps, member: plink.chr10.GRCh37.map}
1000g/chr11.b37.gmap.gz: {url: *maps, member: plink.chr11.GRCh37.map}
1000g/chr12.b37.gmap.gz: {url: *maps, member: plink.chr12.GRCh37.map}
1000g/chr13.b37.gmap.gz: {url: *maps, member: plink.chr13.GRCh37.map}
1000g/chr14.b37.gmap.gz: {url: *maps, member: plink.chr14.GRCh37.map}
1000g/chr15.b37.gmap.gz: {url: *maps, member: plink.chr15.GRCh37.map}
1000g/chr16.b37.gmap.gz: {url: *maps, member: plink.chr16.GRCh37.map}
1000g/chr17.b37.gmap.gz: {url: *maps, member: plink.chr17.GRCh37.map}
1000g/chr18.b37.gmap.gz: {url: *maps, member: plink.chr18.GRCh37.map}
1000g/chr19.b37.gmap.gz: {url: *maps, member: plink.chr19.GRCh37.map}
1000g/chr20.b37.gmap.gz: {url: *maps, member: plink.chr20.GRCh37.map}
1000g/chr21.b37.gmap.gz: {url: *maps, member: plink.chr21.GRCh37.map}
1000g/chr22.b37.gmap.gz: {url: *maps, member: plink.chr22.GRCh37.map}
