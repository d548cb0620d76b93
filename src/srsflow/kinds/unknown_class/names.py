"""The method names and constants that the modules of the kind `unknown_class` share."""

NO_UNKNOWN_CLASS = "(none)"  # the `unknown` value of the model that is trained on all classes
SRSFLOW_METHODS = SRS_METHOD, RELIABILITY_METHOD, COMBINED_METHOD = (
    "SRS",
    "reliability",
    "reliability with neighbours",
)
DISTANCE_METHOD = "nearest-neighbour distance"
MIN_CONFIDENT_PROBABILITY = 0.9
MASKED_FRACTIONS = (0.1, 0.3)  # of the test cells
