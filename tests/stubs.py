"""Records and stages for tests of the store and the runner, with no model behind them."""

from unlearnscope.stages.running_study import RunningStudy
from unlearnscope.stages.stage import Stage
from unlearnscope.stages.stored_study import StoredStudy
from unlearnscope.store import Place, Provenance, Store, StudyRecord
from unlearnscope.study.checkpoints import Checkpoint, Part

PROVENANCE = Provenance(
    seed=0, models={}, data=[], choice_files=[], facts=0, identities=0, roles={}, notes=[], versions={}
)


def record(name, settings, stages):
    return StudyRecord(name, settings, PROVENANCE, {Place(*place): key for place, key in stages.items()})


def running(study):
    return RunningStudy(StoredStudy(Store(), record(study.name, study.model_dump(mode="json"), {})))


def stage(run, checkpoint, compute, needs=()):
    """It passes for a perplexity stage. `compute` takes an `Advance` and gives a `StageResult`."""

    class Stub(Stage):  # defined here, so that it reaches a Ray worker by value
        version = 1

        def label(self):
            return checkpoint

        def needs(self):
            return [Place(other, self.name) for other in needs]

        def inputs(self):
            return {"stub": checkpoint}

        def compute(self, advance):
            return compute(advance)

        @classmethod
        def write(cls, result):
            return result

    Stub.name = "perplexity"  # after its definition, or it would be declared
    return Stub(run, Checkpoint(checkpoint, Part.UNLEARNED, ""))
