# SLiM alone, for `make` to install beside the virtual environment.
channels:
  - conda-forge
dependencies:
  - slim =5.2
