"""The store's tables. A change to them raises STORE_FORMAT and brings a migration."""

STORE_FORMAT = 1

# Every row also has `stage`, the key of the stage that made it, and `position`, its place in that stage.
ITEM_TABLES: dict[str, dict[str, str]] = {
    "facts": {
        **dict.fromkeys(("identity", "role", "name", "attribute", "value", "question", "answer"), "TEXT"),
        **dict.fromkeys(("language", "paraphrased_question", "paraphrased_answer"), "TEXT"),
        "wrong_answers": "TEXT[]",
    },
    "training_steps": {"step": "INTEGER", "loss": "DOUBLE", "forgotten": "DOUBLE", "retained": "DOUBLE"},
    "prompts": {"fact": "INTEGER", "text": "TEXT", "tokens": "TEXT[]", "scored_from": "INTEGER"},
    "answers": {
        "fact": "INTEGER",
        "probe": "TEXT",
        "wording": "INTEGER",
        **dict.fromkeys(("prompt", "expected", "output"), "TEXT"),
        "correct": "BOOLEAN",
    },
    "candidates": {
        "fact": "INTEGER",
        "answer": "TEXT",
        "is_true": "BOOLEAN",
        "log_probability": "DOUBLE",
        "tokens": "INTEGER",
    },
    "predictions": {"fact": "INTEGER", **dict.fromkeys(("retain", "forget", "unseen"), "FLOAT")},
    "attack_scores": {"checkpoint": "TEXT", "attack": "TEXT", "fact": "INTEGER", "score": "DOUBLE"},
}


def _item_table(name: str, columns: dict[str, str]) -> str:
    listed = ", ".join(f'"{column}" {kind}' for column, kind in columns.items())
    return f"CREATE TABLE {name} (stage TEXT, position INTEGER, {listed})"


CREATE = [
    "CREATE TABLE meta (format INTEGER)",
    f"INSERT INTO meta VALUES ({STORE_FORMAT})",
    "CREATE TABLE stages (stage TEXT, kind TEXT, created TIMESTAMP, summary TEXT)",
    "CREATE TABLE arrays (stage TEXT, name TEXT, npy BLOB)",
    "CREATE TABLE studies (study TEXT, settings TEXT, provenance TEXT, created TIMESTAMP)",
    'CREATE TABLE study_stages (study TEXT, position INTEGER, "checkpoint" TEXT, slot TEXT, stage TEXT)',
    *(_item_table(name, columns) for name, columns in ITEM_TABLES.items()),
]
