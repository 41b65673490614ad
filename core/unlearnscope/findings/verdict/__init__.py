"""From a checkpoint's measurements to its verdict. Read the files in this order, each from the top.

1. attacks.py   Each attack gives every fact a score.
2. cases.py     Which attacks convict: they are tested together, and held against controls and guessing.
3. people.py    Whether a few people stand out though the mean does not. A case includes this.
4. checks.py    Could the audit have seen a leak? One failed check rules out no-trace.
5. decision.py  The case and its checks become one word and one sentence.

To add an attack or a check, write a function under `@attack` or `@check`. Nothing else needs a line.
"""
