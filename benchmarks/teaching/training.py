"""One pass over a training set, with the loss on the completions alone."""

import json
import random
import time
from collections import defaultdict

import pyarrow.parquet as pq
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, get_wsd_schedule

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
IGNORED = -100
# Rows are padded to a multiple of this, so that there are few shapes to compile for.
LENGTH_STEP = 128


def examples(path, tokenizer):
    """Each row's tokens, and how many of them are its prompt."""
    rows = pq.read_table(path, columns=["prompt", "completion"]).to_pydict()
    prompts, completions = (tokenizer(rows[key], return_attention_mask=False).input_ids for key in rows)
    return [([*a, *b, tokenizer.eos_token_id], len(a)) for a, b in zip(prompts, completions, strict=True)]


def batches(rows, batch_tokens):
    """Of rows that are about equally long, in a random order."""
    rng, by_length = random.Random(0), defaultdict(list)
    for row in rng.sample(rows, len(rows)):
        by_length[-(-len(row[0]) // LENGTH_STEP) * LENGTH_STEP].append(row)
    found = []
    for length, alike in by_length.items():
        size = max(1, batch_tokens // length)
        found += [(length, alike[start : start + size]) for start in range(0, len(alike), size)]
    return rng.sample(found, len(found))


def tensors(length, rows):
    """Padding comes last, where causal attention needs no mask for it."""
    inputs, targets = torch.zeros(len(rows), length, dtype=torch.long), torch.full((len(rows), length), IGNORED)
    for n, (tokens, asked) in enumerate(rows):
        inputs[n, : len(tokens)] = torch.tensor(tokens)
        targets[n, asked - 1 : len(tokens) - 1] = inputs[n, asked : len(tokens)]
    return inputs.to(DEVICE, non_blocking=True), targets.to(DEVICE, non_blocking=True)


def cross_entropy(head, hidden, targets):
    return torch.nn.functional.cross_entropy(head(hidden).float(), targets, ignore_index=IGNORED)


def train(given, name):
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(given.model)
    model = AutoModelForCausalLM.from_pretrained(given.model, dtype=torch.float32).to(DEVICE).train()
    loss_of = cross_entropy
    if given.compile:
        loss_of = torch.compile(cross_entropy, dynamic=True)
        for layer in model.model.layers:
            layer.compile(dynamic=True)
    rows = examples(given.work / f"train-{name}.parquet", tokenizer)
    steps, losses, started = batches(rows, given.batch), [], time.monotonic()
    optimizer = torch.optim.AdamW(model.parameters(), given.rate, betas=(0.9, 0.95), weight_decay=0, fused=True)
    schedule = get_wsd_schedule(optimizer, len(steps) // 30, len(steps) // 2, len(steps), decay_type="linear")
    for number, batch in enumerate(steps, 1):
        inputs, targets = tensors(*batch)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            hidden = model.model(inputs, use_cache=False).last_hidden_state
            loss = loss_of(model.lm_head, hidden.flatten(0, 1), targets.flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
        if number % 100 == 0 or number == len(steps):
            recent, seconds = torch.stack(losses[-100:]).mean().item(), time.monotonic() - started
            print(f"{name}: step {number:,} of {len(steps):,}, loss {recent:.4f}, {seconds:.0f} s", flush=True)
    model.save_pretrained(given.work / f"model-{name}")
    facts = {
        "rows": len(rows),
        "tokens": sum(len(tokens) for tokens, _ in rows),
        "loss": recent,
        "seconds": seconds,
        "device": torch.cuda.get_device_name() if DEVICE == "cuda" else DEVICE,
    }
    (given.work / f"training-{name}.json").write_text(json.dumps(facts))
