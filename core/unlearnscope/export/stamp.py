"""What every export says of its origin."""

from unlearnscope.stages.results import StudyResults


def stamp(results: StudyResults) -> dict[str, str]:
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


def stamp_line(results: StudyResults) -> str:
    return " ".join(f"{label}: {text}." for label, text in stamp(results).items())
