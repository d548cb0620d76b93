"""Genome scan: detect regions under selection in genotypes, with a p-value and a q-value for each."""
