"""What each of MALTO's features measures, in plain words."""

import re

from unlearnscope.audit.features.feature_set import Feature

_OF_A_LAYER = {
    "entropy": "how widely the layer spreads its attention",
    "concentration": "the largest weight that the layer's attention gives to one token",
    "sparsity": "the share of the layer's attention weights that are below their mean",
    "previous token": "the layer's attention on the token before",
    "same token": "the layer's attention of a token on itself",
    "distance": "how many tokens back the layer looks",
}
_OF_A_TOKEN = {
    "distance": "how far the layer moves the hidden state",
    "unit distance": "how far the layer moves the hidden state, its length aside",
    "cosine": "how alike the hidden state is before and after the layer",
    "entropy": "how unsure the model is of its next token",
    "top probability": "the probability of the likeliest next token",
    "top gap": "the lead of the likeliest next token over the second",
}
_OF_A_HEAD = {"entropy": "the spread of attention", "focus": "the largest attention weight"}
_STATISTICS = {"mean": "averaged", "SD": "as it varies", "min": "at its least", "max": "at its most"}


def feature_meaning(feature: Feature) -> str:
    if feature.family == "layer":
        return _OF_A_LAYER[feature.name]
    if feature.family != "head":
        measure, statistic = feature.name.rsplit(" ", 1)
        return f"{_OF_A_TOKEN[measure]}, {_STATISTICS[statistic]} over the text"
    match re.split(",? ", feature.name):
        case [measure, first, "minus", second, _]:
            return f"{_OF_A_HEAD[measure]} in the top heads for {first} facts, less that for {second} facts"
        case [measure, statistic, role, _]:
            return f"{_OF_A_HEAD[measure]}, {_STATISTICS[statistic]} over the top heads for {role} facts"
    raise KeyError(feature.name)
