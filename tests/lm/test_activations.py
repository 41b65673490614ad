import pytest
import torch

import tiny

IDS = torch.tensor([[0, 40, 41, 42, 43]])


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_each_site_reads_what_it_names_and_can_be_replaced(family):
    model = tiny.model(family)
    plain = model.network(IDS, output_hidden_states=True)
    read = {}
    with (
        model.hooked("layer_input", lambda layer, state: read.update({("in", layer): state})),
        model.hooked("layer", lambda layer, state: read.update({("out", layer): state})),
    ):
        assert torch.equal(model.network(IDS).logits, plain.logits)
    assert torch.equal(read["in", 1], plain.hidden_states[1]) and read["in", 1] is read["out", 0]
    assert torch.equal(model.architecture.final_norm(read["out", 1]), plain.hidden_states[2])

    for site, parts in (("mlp", "mlps"), ("attention", "projections")):
        silent = tiny.model(family)
        for weight in getattr(silent.architecture, parts)[1].parameters():
            weight.zero_()
        with model.hooked(site, lambda _, output: 0 * output, [1]):
            logits = model.network(IDS).logits
        assert torch.equal(logits, silent.network(IDS).logits) and not torch.allclose(logits, plain.logits)
    assert torch.equal(model.network(IDS).logits, plain.logits)
