"""Training that runs out of memory goes on in a leaner way, to the same weights."""

import weakref

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import tiny
from unlearnscope.errors import UserError
from unlearnscope.facts.templates import Wordings
from unlearnscope.stages.memory_needs import method_needs
from unlearnscope.study.settings import Teaching, Unlearning
from unlearnscope.unlearn.training import teach, unlearn

FACTS = tiny.worded_facts(6, 2)
SHORT = {"epochs": 2, "batch_size": 6, "learning_rate": 1e-3}


def trained(settings, fits=lambda texts, checkpointed: True):
    """The first gradient, the losses, and each pass's texts. Memory runs out in the backward pass."""
    model, passes, gradients, failed = tiny.model(), [], [], []
    usual = model._pass

    def limited(groups, **options):
        if not torch.is_grad_enabled():
            return usual(groups, **options)
        assert not any(states() is not None for states in failed), "a failed pass still takes memory"
        passes.append(sum(map(len, groups)))
        states, slots = usual(groups, **options)
        if not fits(passes[-1], not model.kept_tokens):
            failed.append(weakref.ref(states))
            for weight in model.network.parameters():
                if weight.requires_grad:
                    weight.grad = torch.ones_like(weight)
            states.register_hook(run_out)
        return states, slots

    def keep(optimizer, *_):
        gradients.append(torch.cat([weight.grad.flatten() for weight in optimizer.param_groups[0]["params"]]))

    model._pass = limited
    with register_optimizer_step_pre_hook(keep):
        log = (teach if isinstance(settings, Teaching) else unlearn)(model, FACTS, Wordings(), settings, 0)[1]
    return (gradients[0], log.loss.dropna().tolist()), passes


def run_out(*_):
    raise torch.OutOfMemoryError("CUDA out of memory")


@pytest.mark.parametrize(
    "settings",
    [
        Unlearning(method="npo", weights="lora", **SHORT),
        Unlearning(method="kl-minimization", accumulation=2, **SHORT),
        Teaching(target_recall=0, wordings=1, **SHORT),
    ],
    ids=["npo", "accumulating", "teaching"],
)
def test_a_step_is_split_until_it_fits_and_later_steps_start_so(settings):
    expected, _ = trained(settings)
    found, passes = trained(settings, lambda texts, _: texts <= 4)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
    fitting = [texts <= 4 for texts in passes]
    assert not fitting[0] and fitting == sorted(fitting)


def test_single_examples_that_do_not_fit_are_checkpointed():
    settings = Unlearning(method="npo", **SHORT)
    found, passes = trained(settings, lambda _, checkpointed: checkpointed)
    torch.testing.assert_close(found, trained(settings)[0], atol=1e-4, rtol=1e-3)
    assert passes[:5] == [12, 6, 4, 2, 2]
    with pytest.raises(UserError, match=r'out of memory on one example .* weights = "lora"'):
        trained(settings, lambda *_: False)


def test_a_contrastive_loss_is_checkpointed_with_the_same_draws_and_never_split():
    settings = Unlearning(method="conrep", **SHORT)
    found, passes = trained(settings, lambda _, checkpointed: checkpointed)
    torch.testing.assert_close(found, trained(settings)[0])
    assert set(passes) == {method_needs(settings)["batches"] * 6}
    with pytest.raises(UserError, match="cannot be split: lower batch_size"):
        trained(settings, lambda texts, _: texts < 30)


def test_a_users_own_loss_is_split_only_if_the_study_splits_it(tmp_path):
    (tmp_path / "own.py").write_text("def mine(step):\n    return step.read(step.retain).nll()\n")
    own = {"method": f"{tmp_path / 'own.py'}:mine", **SHORT}
    with pytest.raises(UserError, match="Raise accumulation if your loss is a mean"):
        trained(Unlearning(**own), lambda texts, _: texts == 1)
    assert trained(Unlearning(accumulation=2, **own), lambda texts, _: texts == 1)[1][:3] == [3, 2, 1]


def test_an_optimiser_that_does_not_fit_is_named(monkeypatch):
    monkeypatch.setattr(torch.optim.AdamW, "_init_group", run_out)
    with pytest.raises(UserError, match="out of memory for the optimiser's state"):
        trained(Unlearning(method="npo", **SHORT))
