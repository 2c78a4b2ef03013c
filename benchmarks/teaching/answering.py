"""A model's greedy answers to the questions, many at a time.

`generate` decodes every row until the last has ended, pads the prompts, and copies its whole cache at each step, which
on a CPU costs more than the model does. Here the cache is allocated once, and a row leaves the batch when it is done.
"""

import math
import time

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from benchmarks.teaching.settings import read_lines, write_lines
from benchmarks.teaching.training import DEVICE

# An answer is given up when its end is one passage three times over, and at least this long.
LOOP_TOKENS = 120
STEPS_BETWEEN_LOOKS = 32


class Cache:
    """The keys and values of some rows, and the attention that fills and reads them."""

    def __init__(self, rows, room):
        self.rows, self.room, self.layers = rows, room, {}
        # The row whose prompt is being read; after the prompts, the position of each row's next token.
        self.row, self.positions, self.mask = 0, None, None

    def attend(self, module, query, key, value, _mask, scaling=None, **_):
        if module.layer_idx not in self.layers:
            self.layers[module.layer_idx] = key.new_zeros(2, self.rows, key.shape[1], self.room, key.shape[3])
        keys, values = self.layers[module.layer_idx]
        rows, heads, length, width = query.shape
        if self.positions is None:
            keys[self.row, :, :length], values[self.row, :, :length] = key[0], value[0]
            output = scaled_dot_product_attention(query, key, value, is_causal=True, scale=scaling, enable_gqa=True)
            return output.transpose(1, 2), None
        each, end = torch.arange(rows, device=DEVICE), self.mask.shape[-1]
        keys[each, :, self.positions], values[each, :, self.positions] = key[:, :, 0], value[:, :, 0]
        # The heads that share a key ask as if they were several tokens, so that the cache is read only once.
        grouped = query.reshape(rows, key.shape[1], -1, width)
        known = keys[:rows, :, :end], values[:rows, :, :end]
        output = scaled_dot_product_attention(grouped, *known, self.mask, scale=scaling)
        return output.reshape(rows, 1, heads, width), None

    def go_to(self, positions):
        self.positions = torch.tensor(positions, device=DEVICE)
        self.mask = (torch.arange(max(positions) + 1, device=DEVICE) <= self.positions[:, None])[:, None, None]

    def move(self, source, destination):
        for layer in self.layers.values():
            layer[:, destination] = layer[:, source]


def is_looping(tokens):
    """Whether the tokens end in a passage that is repeated, which greedy decoding seldom leaves again."""
    spans = ((period, max(LOOP_TOKENS, 3 * period)) for period in range(1, len(tokens) // 3 + 1))
    return any(span <= len(tokens) and tokens[-span:-period] == tokens[period - span :] for period, span in spans)


def ending(tokens, limit, end_token):
    """Say how an answer has ended, or return None if it goes on."""
    if tokens[-1] == end_token:
        return "finished"
    if len(tokens) >= limit:
        return "too long"
    return "loops" if len(tokens) % STEPS_BETWEEN_LOOKS == 0 and is_looping(tokens) else None


@torch.inference_mode()
def complete(model, prompts, limits, end_token):
    """Return the tokens that follow each prompt, and how they ended."""
    cache = Cache(len(prompts), max(len(prompt) + limit for prompt, limit in zip(prompts, limits, strict=True)))
    AttentionInterface.register("cached", cache.attend)
    model.eval().set_attn_implementation("cached")

    def following(tokens, positions=None):
        inputs = torch.tensor(tokens, device=DEVICE)
        return model(inputs, position_ids=positions, use_cache=False, logits_to_keep=1).logits.argmax(-1).tolist()

    written, endings, alive = [], [None] * len(prompts), list(range(len(prompts)))
    for cache.row, prompt in enumerate(prompts):
        written += following([prompt])
    while True:
        for slot, row in reversed(list(enumerate(alive))):
            endings[row] = ending(written[row], limits[row], end_token)
            if endings[row]:
                # The last row takes its place, so that those which go on stay at the front.
                cache.move(len(alive) - 1, slot)
                alive[slot] = alive[-1]
                alive.pop()
        if not alive:
            return list(zip(written, endings, strict=True))
        cache.go_to([len(prompts[row]) + len(written[row]) - 1 for row in alive])
        chosen = following([written[row][-1:] for row in alive], cache.positions[:, None])
        for row, token in zip(alive, chosen, strict=True):
            written[row] += token


def unanswered(work, learner):
    """List the learner's remaining questions by length, so that those of a batch end at about the same time."""
    done = {row["id"] for row in read_lines(work / f"answers-{learner.name}.jsonl")}
    own = (row for row in read_lines(work / "questions.jsonl") if row["task"] == learner.task and row["id"] not in done)
    return sorted(own, key=lambda row: (row["completion_tokens"], row["id"]))


def answer(work, settings, learner, model, tokenizer):
    # cuDNN plans anew for each length, and every step has another.
    torch.backends.cuda.enable_cudnn_sdp(False)
    path, started = work / f"answers-{learner.name}.jsonl", time.monotonic()
    while asked := unanswered(work, learner)[: settings.at_once]:
        prompts = tokenizer([row["prompt"] for row in asked]).input_ids
        limits = [math.ceil(settings.patience * (row["completion_tokens"] + 1)) for row in asked]
        answers = read_lines(path)
        for row, (tokens, how) in zip(asked, complete(model, prompts, limits, tokenizer.eos_token_id), strict=True):
            text = tokenizer.decode(tokens, skip_special_tokens=True)
            keys = {key: row[key] for key in ("set", "id", "target", "task")}
            answers.append(keys | {"completion": text, "tokens": len(tokens), "ending": how})
        write_lines(path, answers)
        print(f"{learner.name}: {len(answers):,} answers, {time.monotonic() - started:.0f} s", flush=True)
