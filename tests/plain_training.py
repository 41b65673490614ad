"""Tiny checkpoints that plain transformers trains."""

import torch
from torch.nn.utils.rnn import pad_sequence

import tiny

FACTS = tiny.worded_facts(45, 2, seed=3)
PLAIN = "<s>Question: {question}\nAnswer: {answer}</s>"


def trained(folder, text, facts=FACTS, roles=("retain", "forget"), chat=False, width=64):
    network, tokenizer = tiny.network(width=width, spread=0.02), tiny.tokenizer(chat)
    texts = [text.format(question=one.question, answer=one.answer) for one in facts if one.role in roles]
    rows = [torch.tensor(ids) for ids in tokenizer(texts, add_special_tokens=False)["input_ids"]]
    optimizer = torch.optim.AdamW(network.parameters(), 1e-2, (0.9, 0.95))
    for step in range(160):
        batch = rows[step % 3 :: 3]
        network(pad_sequence(batch, True), labels=pad_sequence(batch, True, -100)).loss.backward()
        optimizer.param_groups[0]["lr"] = 1e-2 * min((step + 1) / 10, 1 - step / 160)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def wide_model(made_once):
    """Its MLPs have room to set one person apart from the others."""
    return made_once("plain-model", lambda folder: trained(folder, PLAIN, width=192))
