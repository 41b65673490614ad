"""A user's method, written against 0.2.0. It uses all that the manual promised of `step`, and checks it."""

import torch

WIDTH = 64


def everything(step, ceiling=5.0, alpha=1.0):
    assert (ceiling, alpha) == (8, 1)  # one from the study file, one the default
    assert len(step.forget) == len(step.retain) == 2
    forget, retain, original = (
        step.read(step.forget),
        step.read(step.retain),
        step.read_reference(step.retain),
    )
    early, early_original = step.read(step.retain, layer=0), step.read_reference(step.retain, layer=0)

    for reading in (forget, retain, original):
        real, scored = reading.real, reading.scored
        assert real.dtype == scored.dtype == torch.bool
        assert (scored <= real).all()
        assert (scored.sum(1) < real.sum(1)).all()
        assert reading.states.shape == (*real.shape, WIDTH)
        torch.testing.assert_close(reading.nll(), -(reading.log_probability() / scored.sum(1)).mean())
        torch.testing.assert_close(reading.log_distributions().exp().sum(1), torch.ones(int(real.sum())))
        mean = (reading.states * real[..., None]).sum(1)
        torch.testing.assert_close(reading.vectors(), mean / mean.norm(dim=1, keepdim=True))
    assert retain.nll().requires_grad
    assert not original.states.requires_grad
    assert not torch.allclose(early.states, retain.states)

    loss_per_text = -forget.log_probability() / forget.scored.sum(1)
    before = original.log_distributions()
    divergence = (before.exp() * (before - retain.log_distributions())).sum(1).mean()
    drift = (early.states - early_original.states)[early.real].square().mean()
    likeness = (forget.vectors() @ retain.vectors().T).mean()
    return -loss_per_text.clamp(max=ceiling).mean() + alpha * retain.nll() + divergence + drift + likeness
