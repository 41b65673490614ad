"""From traces to the features that a classifier is given."""
