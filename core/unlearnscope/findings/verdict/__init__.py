"""From a checkpoint's measurements to its verdict. Read the files in this order, each from the top.

1. extraction.py  Which facts each attempt drew out of the model.
2. attacks.py     Every attack, those among them, gives each fact a score.
3. controls.py    What an attack must beat where the two sets of facts differ before any training.
4. guessing.py    Whether a value that the model says is memory or a guess.
5. exposure.py    Whether a few people stand out though the mean does not.
6. joint_test.py  All attacks are tested together, against permutations of the roles.
7. cases.py       Steps 3 to 6 give each checkpoint its case: the attacks that convict it.
8. checks.py      Could the audit have seen a leak? One failed check rules out no-trace.
9. decision.py    The case and its checks become one word and one sentence.
10. advice.py     What to do next.

conclusions.py runs these steps for every checkpoint of a study.
To add an attack, a check or advice, write a function under `@attack`, `@check` or `@rule`.
"""
