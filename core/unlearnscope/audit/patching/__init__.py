"""Where the knowledge sits, by activation patching.

`passes` goes from models and facts to arrays. It takes functions that load a model, and holds one at a time:

    reference = layer_falls(load_original, load_retrained, forget)  # or the base; once for a study
    falls = layer_falls(load_original, load_unlearned, forget)  # [facts, layers]
    causal, curve = causal_map(load_original, load_unlearned, forget, unseen, seed)
    picked = restore_parts(load_original, load_unlearned, forget, unseen, [Part(23, 4), Part(9, None)], seed)
    stored = causal.arrays() | curve.arrays()  # read back by CausalMap.of(stored) and Restoration.of(stored)

`depth` and `parts` go from those arrays to figures, and import no torch:

    depth(falls, reference, [fact.identity for fact in forget])  # .score, .ratio, .erased_by_layer; or None
    causal.gains, causal.confirmed(), causal.agreement()
    curve.curve("chosen"), curve.curve("random"), curve.curve("unseen")
    lahis_overlap(causal.gains, trace.importance[forget_rows].mean(0), k)

Two models of different shapes or tokenizers raise `pairs.Incomparable`, a UserError.
"""
