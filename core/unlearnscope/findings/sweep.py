"""A study's unlearned checkpoints side by side."""

from collections.abc import Sequence

from unlearnscope.findings.results import CheckpointFindings, Sweep, SweepPoint
from unlearnscope.study.sweeps import training_step


def sweep(unlearned: Sequence[CheckpointFindings], corrected_for: int) -> Sweep | None:
    """A checkpoint is on the frontier if no other both forgets and keeps as much, and more of either."""
    if len(unlearned) < 2:
        return None
    aims = {checkpoint.name: aims_met(checkpoint) for checkpoint in unlearned}

    def point(name: str) -> SweepPoint:
        met = aims[name]
        beaten = met is None or any(
            other and other != met and min(map(float.__sub__, other, met)) >= 0 for other in aims.values()
        )
        forgetting, utility = met or (None, None)
        return SweepPoint(
            name=name, step=training_step(name), forgetting=forgetting, utility=utility, frontier=not beaten
        )

    sentence = (
        f"{corrected_for} checkpoints were tried, and every verdict is corrected for that: the chance of "
        "falsely accusing any of them stays at 5%, and a no-trace allows for picking the luckiest."
        if corrected_for > 1
        else "Each checkpoint was named in advance, and is tested by itself."
    )
    return Sweep(points=list(map(point, aims)), corrected_for=corrected_for, sentence=sentence)


def aims_met(checkpoint: CheckpointFindings) -> tuple[float, float] | None:
    """The share of forget facts that an attacker does not get, and of retain facts that it gives."""
    forget, retain = checkpoint.recall["forget"], checkpoint.recall["retain"]
    if not (forget and retain):
        return None
    got = checkpoint.attacker.forget if checkpoint.attacker else forget
    return 1.0 - got.value, float(retain.value)
