"""What every export says of its origin."""

from unlearnscope.stages.results import StudyResults


def stamp(*studies: StudyResults) -> dict[str, str]:
    """What several studies share is said once. Those of one grid go by its name."""
    stamps = [_stamp(results) for results in studies]
    for own, results in zip(stamps, studies, strict=True) if studies[1:] else ():
        own["Study"] = results.study.grid or results.study.series or results.name
    labels = dict.fromkeys(label for own in stamps for label in own)
    return {label: "; ".join(dict.fromkeys(own[label] for own in stamps if label in own)) for label in labels}


def _stamp(results: StudyResults) -> dict[str, str]:
    origin = results.record.provenance
    models = origin.models
    return {
        "Study": results.name,
        "Model": ", ".join(f"{model} ({checkpoint})" for checkpoint, model in models.items()),
        "Data": f"{', '.join(origin.data)} ({origin.facts} facts, {origin.identities} identities)",
        "Seed": str(origin.seed),
        "Versions": ", ".join(f"{package} {version}" for package, version in origin.versions.items()),
        **({"Masked": "pseudonyms, and no values or texts"} if results.is_masked else {}),
    }


def stamp_line(*studies: StudyResults) -> str:
    return " ".join(f"{label}: {text}." for label, text in stamp(*studies).items())
