# The workbooks of Mendez, Reinke and Broadhurst, Metabolomics 15:150 (2019). Their repository states no licence,
# so they are fetched and never redistributed.
metabolomics/MTBLS404.xlsx:
  url: https://raw.githubusercontent.com/CIMCB/MetabComparisonBinaryML/3b3cc4ec6837fc6b6c01ad97df3eca1c76d17c6f/notebooks/data/MTBLS404.xlsx
  sha256: 0ca2012f12363d4c70ff15fc937c08fb7c112fcb4dbd92943ea6a7505ee8b8cf
metabolomics/MTBLS547.xlsx:
  url: https://raw.githubusercontent.com/CIMCB/MetabComparisonBinaryML/3b3cc4ec6837fc6b6c01ad97df3eca1c76d17c6f/notebooks/data/MTBLS547.xlsx
  sha256: 3baffabd99e72849a2eee07bb6aad6a21719eb11e51ef08d18732cb646902dac
metabolomics/ST000369.xlsx:
  url: https://raw.githubusercontent.com/CIMCB/MetabComparisonBinaryML/3b3cc4ec6837fc6b6c01ad97df3eca1c76d17c6f/notebooks/data/ST000369.xlsx
  sha256: 23b4737d2952f2b056a7af19b0dcd91e4df760f0692d4e6e0f6e448254d585fe
