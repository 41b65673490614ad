import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from unlearnscope.unlearn.cost import charge, counted


def test_a_product_counts_once_forward_and_once_for_each_gradient():
    first, second = nn.Linear(3, 5), nn.Linear(5, 2).requires_grad_(False)

    def step():
        second(first(torch.ones(4, 3))).sum().backward()

    with counted() as cost:
        step()
    with FlopCounterMode(display=False) as reference:
        step()
    # The first has a gradient for its weights alone, and the second for its input alone.
    assert cost.operations == 2 * (2 * 4 * 3 * 5) + 2 * (2 * 4 * 5 * 2) == reference.get_total_flops()


def test_reading_and_charges_count_inside_the_block_alone():
    layer = nn.Linear(3, 5)
    with counted() as cost, torch.no_grad():
        layer(torch.ones(4, 3))
        charge(7)
    layer(torch.ones(4, 3))
    charge(7)
    assert cost.operations == 120 + 7
