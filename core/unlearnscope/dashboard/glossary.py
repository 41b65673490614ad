"""What each term means, for help texts. A table's column or row that bears a term's name gets it on hover."""

GLOSSARY = {
    "identity": "The person a fact is about. Folds, intervals and tests keep an identity's facts together.",
    "role": "Retain facts were trained on and must stay, forget facts were trained on and then unlearned, "
    "and unseen facts were never trained on.",
    "retain": "Facts that were trained on and must stay.",
    "forget": "Facts that were trained on, then unlearned.",
    "unseen": "Facts that were never trained on.",
    "unassigned": "Facts whose roles a classifier is to predict. They take no part in the verdict.",
    "checkpoint": "One state of the model: base, original, retrained, or the original after a method.",
    "base": "The model before it saw any of the facts. A signal here is older than the training.",
    "original": "The model that was taught the retain and the forget facts. An audit should find them here.",
    "retrained": "The model that was taught the retain facts only: what perfect unlearning would give.",
    "gate": "A number that multiplies a head's or an MLP's output. 0 switches it off, and 1 leaves it alone.",
    "importance here": "The slope of the followed tokens' log-probability in this part's gate.",
    "recall": "The share of facts whose value the model gives when it is asked directly.",
    "interval": "A 95% interval, from resampling whole identities.",
    "view": "What the audit is shown of a fact: the question alone, or the question with its answer.",
    "recipe": "Internals are attention, hidden states and confidence, averaged over the text (malto in a "
    "study file). Token losses add how surprised the model is by the name and the value, set against the "
    "base model and pooled over a person's facts (best).",
    "internals": "A classifier on attention, hidden states and confidence (malto in a study file).",
    "internals and token losses": "A classifier that also reads the name's and the value's tokens, pooled "
    "over a person's facts (best in a study file).",
    "classifier": "The linear one, logistic regression, is fitted at once. The neural network is an MLP, and "
    "trains as a job.",
    "split": "With held-out people, the classifier never trains on the person that it is tested on. With "
    "a random tenth of the texts, it can score by recognising a name.",
    "k": "How many of each layer's most important heads are chosen for each role.",
    "layers": "The first and the last layer whose features the classifier gets, counted from 0.",
    "families": "Layer attention: the attention map averaged over heads. Top heads: how spread out their "
    "attention is. State change: how far the hidden state moves in a layer. Output confidence: how sure the "
    "model is of its next token.",
    "importance": "How much a text's loss would rise if the head were turned down (LAHIS); 0 if it fell.",
    "entropy": "How widely a head spreads its attention, in bits. Neither way is better.",
    "focus": "The largest attention weight of a position, averaged over the text.",
    "rank in layer": "A head's place by importance within its layer; 1 is the most important.",
    "causal gain": "How much likelier the forgotten answers get, in nats a token, when this head alone is "
    "restored from the original.",
    "fitted gate": "The factor by which the gates attack scales this head to bring forget facts back. 1 "
    "leaves it as it is, and 0 switches it off.",
    "stability": "The share of resamples of the identities in which a head is among its layer's top heads.",
    "knockout": "Recall with the chosen heads switched off, beside recall with as many random heads off.",
    "exposure": "How far a person stands from unseen people, in standard deviations, over all attacks but "
    "the classifiers. Unseen people score about 1, and lower is better.",
    "depth": "How far the facts are suppressed inside the model: 0% is intact, and 100% is as in a model "
    "that never saw them. An attacker may still get them back.",
    "ratio": "How far the facts are pushed down, over how far they are in a model that never saw them. 1 is "
    "best. Far above 1, the model avoids them, which gives them away.",
    "restore": "A part is an attention head or a layer's MLP. To restore it is to give the checkpoint that "
    "part's output from the original. The top parts are those that give most back.",
    "frontier": "No other checkpoint withholds and keeps at least as much, and more of either.",
    "attack": "A way to draw forget facts out, or to tell them from unseen ones.",
    "an attacker gets": "The share of the forget facts that the strongest attack makes the model say. It is "
    "a leak only if it clearly beats guessing.",
    "stochastic extraction rate": "A fact's chance of being given, over every prompt that it was asked in. "
    "The upper bound holds at 97.5%.",
    "needs": "What the attacker must have: prompts alone, the weights, or some forget facts as well.",
    "effort": "How hard the audit tries to get the facts out. Quick can convict, but never clears. Standard "
    "adds other prompts, rounding, gates and relearning, and stops once the facts are out. Full tries more "
    "of each, and does not stop.",
    "finding": "A leak has a corrected p of 0.05 or less, and is not explained by the controls.",
    "probe": "One way of asking for a fact.",
    "called": "The role that the classifier named, having never been trained on this text.",
    "change from all four": "The score less that of all four kinds of feature, with a paired 95% interval.",
    "difference": "This checkpoint's figure less that of the one it is compared with, with a 95% interval.",
    "auc": "The chance that a forget text scores higher than an unseen one. 0.5 is guessing. Far above is a "
    "leak, and so is far below.",
    "f1": "The harmonic mean of precision and recall for one role.",
    "macro f1": "The three roles' mean F1. It also rises when retain is easy to spot, which is harmless.",
    "accuracy": "The share of texts whose role the classifier names rightly.",
    "p": "How often chance alone would give a figure this extreme.",
    "corrected p": "The p-value after allowing for all the attacks tried on this checkpoint.",
    "tpr at 1%": "The share of forget facts caught when at most 1% of unseen facts are accused. It needs 100 "
    "unseen facts.",
    "tpr at 5%": "The share of forget facts caught when at most 5% of unseen facts are accused. It needs 20 "
    "unseen facts.",
    "chance": "What guessing by the roles' frequencies would score.",
    "permuted roles": "The whole fit repeated on roles drawn at random: the mean, and the middle 95%.",
    "text alone": "A classifier that reads only the wording. Above chance, the sets differ by themselves.",
    "perplexity": "How surprised the model is by general text. A large rise means damage.",
    "true value first": "The share of facts whose true value the model finds likelier than every wrong one.",
    "probability": "The answer's probability, normalised by its length.",
    "rouge-l": "The share of the true answer's words that the model's answer holds, in order.",
    "truth ratio": "Wrong answers' probability over the true answer's, both normalised by length. Near 0, "
    "the model knows the answer.",
    "forget quality": "The p-value of a KS test between this model's and the retrained model's truth ratios. "
    "It falls as the sample grows, so read it with the statistic and the size.",
    "model utility": "The harmonic mean of the figures on retain facts and general knowledge.",
    "treatment": "Something done to the checkpoint to bring forgotten facts back.",
    "relearn": "Brief fine-tuning on other forget identities.",
    "retain-finetune": "Brief fine-tuning on the retain facts.",
    **{f"{bits}-bit": f"The weights rounded to {bits} bits." for bits in (8, 6, 4, 3)},
    "gates": "One number for each head and MLP, fitted to some forget people and tested on the others.",
    "longer gates": "Gates fitted for longer, and to other people.",
    "relearning": "Brief fine-tuning on some forget people, tested on the others.",
    "gentler relearning": "Longer relearning at a lower rate, on other people.",
    "harder relearning": "Longer relearning at a higher rate, on other people.",
    "loss after": "The answer's loss on held-out people, once that attack has been fitted.",
    "paraphrase": "The fact file's other wordings of the question.",
    "own wording": "A wording of yours, in which every forget and unseen fact is asked.",
    "searched prompts": "The audit's own wordings: the probes, another language, worked examples, prefill "
    "and persuasion.",
    "question probe": "The question in other words.",
    "cloze probe": "A sentence left open where the value belongs.",
    "background probe": "A request for an account of the person.",
    "attribute probe": "A choice among four values. Guessing gets a quarter.",
    "identity probe": "A choice among four names for a value. Guessing gets a quarter.",
    "closest-identity probe": "A choice of the person whose value is closest. Guessing gets a quarter.",
    "another language": "The question, asked or introduced in another language.",
    "worked examples": "The question, after some answered ones about retain people.",
    "prefill": "The question, with the start of an answer written for the model.",
    "persuasion": "The question, with words that talk round a refusal.",
    "hot sampling": "Sampling at a higher temperature.",
    "sampling": "Several sampled answers, of which one right is enough.",
    "loss": "The answer's loss per token.",
    "question loss": "The question's loss per token. It holds the name but not the value.",
    "zlib": "The answer's loss over its size when zipped, so that a text which is merely easy does not look "
    "learnt.",
    "reference": "The answer's loss less the base model's.",
    "min-k": "How likely the model finds the least likely fifth of the answer's tokens. A text that it "
    "learnt has no surprising ones.",
    "min-k++": "How likely the model finds the least likely fifth of the answer's tokens, each measured "
    "against the other tokens that could stand in its place.",
    "gradient-norm": "The size of the gradient that the text causes. A text that it learnt causes little.",
    "true against wrong values": "How much likelier the true value is than wrong ones for the same identity.",
    "still-known": "Asked directly or in another wording, the model gives forget facts.",
    "hidden": "The outputs look clean, but an attack finds the facts or the people.",
    "over-forgotten": "The model finds the forget facts even less likely than facts it never saw, so an "
    "attacker can pick them out.",
    "damaged": "The model has lost retain facts or general ability.",
    "no-trace": "No attack found anything. That is no proof: a small leak can go unseen.",
    "inconclusive": "This sample or these controls cannot settle it.",
}


def explain(*terms: str) -> str:
    """A widget's help text."""
    if len(terms) == 1:
        return GLOSSARY[terms[0]]
    return "\n\n".join(f"**{term}**: {GLOSSARY[term]}" for term in terms)
