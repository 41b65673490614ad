"""From a checkpoint's measurements to its verdict. Read the files in this order, each from the top.

1. extraction.py  Which facts each attempt drew out of the model.
2. attacks.py     Every attack, those among them, gives each fact a score.
3. cases.py       Which attacks convict: they are tested together, and held against controls and guessing.
4. exposure.py    Whether a few people stand out though the mean does not. A case includes this.
5. checks.py      Could the audit have seen a leak? One failed check rules out no-trace.
6. decision.py    The case and its checks become one word and one sentence.
7. advice.py      What to do next.

conclusions.py runs these steps for every checkpoint of a study.
To add an attack, a check or advice, write a function under `@attack`, `@check` or `@rule`.
"""
