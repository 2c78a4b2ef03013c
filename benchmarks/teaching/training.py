"""One pass over a training set, with the loss on the completions alone. It goes on from its last checkpoint."""

import random
import time
from statistics import fmean

import torch
from torch import nn

from benchmarks.teaching.settings import read_lines, write_lines

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
IGNORED = -100
SECONDS_BETWEEN_CHECKPOINTS = 120
# Batches are made of rows of about one length, from among this many that follow each other.
SORTED_ROWS = 256


class Adapted(nn.Module):
    """A frozen linear layer, plus a trained one of low rank that starts at zero (LoRA)."""

    def __init__(self, base, rank):
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, rank, bias=False, device=DEVICE)
        self.up = nn.Linear(rank, base.out_features, bias=False, device=DEVICE)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x).add_(self.up(self.down(x)))

    @torch.no_grad()
    def merged(self):
        self.base.weight += self.up.weight @ self.down.weight
        return self.base


def replace_layers(model, kind, replacement):
    for parent in list(model.model.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, kind):
                setattr(parent, name, replacement(layer))


def examples(rows, tokenizer):
    """Return each row's tokens, and how many of them are its prompt."""
    prompts, completions = (tokenizer([row[key] for row in rows]).input_ids for key in ("prompt", "completion"))
    return [([*a, *b, tokenizer.eos_token_id], len(a)) for a, b in zip(prompts, completions, strict=True)]


def batches(rows, most_tokens):
    """Group the rows into steps. The order is random only nearby, so that a row's repeats stay far apart."""
    rng, steps = random.Random(0), []
    window = SORTED_ROWS if most_tokens > max(len(tokens) for tokens, _ in rows) else 1
    for start in range(0, len(rows), window):
        near = [[]]
        for row in sorted(rows[start : start + window], key=lambda row: len(row[0])):
            if near[-1] and (len(near[-1]) + 1) * len(row[0]) > most_tokens:
                near.append([])
            near[-1].append(row)
        steps += rng.sample(near, len(near))
    return steps


def loss_on(model, rows):
    """Padding comes last, where causal attention needs no mask for it. Only the completions get logits."""
    length = max(len(tokens) for tokens, _ in rows)
    inputs = torch.tensor([tokens + [0] * (length - len(tokens)) for tokens, _ in rows], device=DEVICE)
    targets = [
        [IGNORED] * (asked - 1) + tokens[asked:] + [IGNORED] * (length + 1 - len(tokens)) for tokens, asked in rows
    ]
    targets = torch.tensor(targets, device=DEVICE)
    with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
        hidden = model.model(inputs, use_cache=False).last_hidden_state
        logits = model.lm_head(hidden[targets != IGNORED])
    return nn.functional.cross_entropy(logits.float(), targets[targets != IGNORED])


def share_of_rate(step, steps):
    """Rise over the first twentieth of the steps, hold, and fall to zero over the second half."""
    return min(1.0, 20 * (step + 1) / steps, 2 * (steps - step) / steps)


def train(work, settings, task, model, tokenizer):
    """Leave `model` trained. If that was done before, only load the result."""
    torch.manual_seed(0)
    if settings.rank:
        replace_layers(model.requires_grad_(False), nn.Linear, lambda layer: Adapted(layer, settings.rank))
    trained = {name: weight for name, weight in model.train().named_parameters() if weight.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), settings.rate, betas=(0.9, 0.95), weight_decay=0, fused=True)
    rows = examples(read_lines(work / f"train-{task}.jsonl"), tokenizer)
    steps, losses, seconds, checkpoint = batches(rows, settings.batch), [], 0.0, work / f"checkpoint-{task}.pt"
    if checkpoint.exists():
        weights, state, losses, seconds = torch.load(checkpoint, map_location=DEVICE)
        model.load_state_dict(weights, strict=False)
        optimizer.load_state_dict(state)
    saved = time.monotonic()
    for step in range(len(losses), len(steps)):
        optimizer.param_groups[0]["lr"] = settings.rate * share_of_rate(step, len(steps))
        loss = loss_on(model, steps[step])
        loss.backward()
        nn.utils.clip_grad_norm_(trained.values(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        if time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS or len(losses) == len(steps):
            seconds, saved = seconds + time.monotonic() - saved, time.monotonic()
            torch.save((trained, optimizer.state_dict(), losses, seconds), checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
            print(
                f"{task}: step {step + 1:,} of {len(steps):,}, loss {fmean(losses[-10:]):.3f}, {seconds:.0f} s",
                flush=True,
            )
    replace_layers(model, Adapted, Adapted.merged)
    facts = {
        "rows": len(rows),
        "tokens": sum(len(tokens) for tokens, _ in rows),
        "completion_tokens": sum(len(tokens) - asked for tokens, asked in rows),
        "loss": fmean(losses[-max(1, len(losses) // 10) :]),
        "seconds": seconds,
        "device": torch.cuda.get_device_name() if DEVICE == "cuda" else DEVICE,
        "losses": losses,
    }
    write_lines(work / f"training-{task}.json", [facts])
