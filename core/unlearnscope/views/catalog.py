"""The exhibits that every report of a study holds."""

from collections.abc import Iterator

from unlearnscope.stages.results import StudyResults
from unlearnscope.views import ablations, attacks, knockouts, predictions, scores, verdicts
from unlearnscope.views.exhibit import Exhibit
from unlearnscope.views.head_maps import HeadMap, head_map
from unlearnscope.views.lab import lab_exhibits
from unlearnscope.views.naming import audited, in_order


def study_exhibits(results: StudyResults) -> list[Exhibit]:
    found = [verdicts.verdicts(results), verdicts.recall(results), verdicts.prompts_tried(results)]
    for checkpoint in audited(results) or in_order(results):
        found += _of_checkpoint(results, checkpoint)
    return [exhibit for exhibit in found if exhibit] + lab_exhibits(results)


def _of_checkpoint(results: StudyResults, checkpoint: str) -> Iterator[Exhibit | None]:
    yield verdicts.checks(results, checkpoint)
    for question in attacks.QUESTIONS:
        yield attacks.attacks(results, checkpoint, question)
    yield verdicts.recovery(results, checkpoint)
    yield verdicts.tofu(results, checkpoint)
    for view in results.views:
        yield scores.all_scores(results, checkpoint, results.headline("malto", view))
        yield scores.all_scores(results, checkpoint, results.headline("best", view))
    paper = results.headline("malto", results.views[-1])
    yield predictions.confusion(results, checkpoint, paper)
    yield head_map(results, HeadMap(checkpoint, paper.view, paper.k))
    yield ablations.families(results, checkpoint, paper, "macro_f1")
    yield ablations.over_k(results, checkpoint, paper, "macro_f1")
    for heads in knockouts.stored_knockouts(results, checkpoint):
        yield knockouts.knockout(results, checkpoint, heads)
