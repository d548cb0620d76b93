"""Classifiers, with their training, serialisation, reliability scores and explanations."""
