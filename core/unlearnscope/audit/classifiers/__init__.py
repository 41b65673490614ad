"""Classifiers of a text's role, their cross-validation and their permutation tests."""
