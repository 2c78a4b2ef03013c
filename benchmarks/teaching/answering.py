"""A trained model's greedy answers to the questions.

`generate` keeps decoding every row until the last has ended, and a model that rambles does so to the context's end.
Here rows leave the batch when they are done.
"""

import json

import pyarrow.parquet as pq
import torch
from transformers import AttentionInterface, AttentionMaskInterface, AutoModelForCausalLM, AutoTokenizer
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from benchmarks.teaching.training import DEVICE

QUESTIONS_AT_ONCE = 512
# Looking for rows that are done makes the CPU wait for the GPU.
STEPS_BETWEEN_LOOKS = 32


def grouped_attention(module, query, key, value, attention_mask, scaling=None, **options):
    """With a mask, the usual one copies the whole cache for each head that shares it, at every step."""
    rows, heads, length, width = query.shape
    if length > 1:
        return sdpa_attention_forward(module, query, key, value, attention_mask, scaling=scaling, **options)
    grouped = query.reshape(rows, key.shape[1], -1, width)
    output = torch.nn.functional.scaled_dot_product_attention(grouped, key, value, attention_mask, scale=scaling)
    return output.reshape(rows, 1, heads, width), None


AttentionInterface.register("grouped", grouped_attention)
AttentionMaskInterface.register("grouped", sdpa_mask)


@torch.inference_mode()
def complete(model, tokenizer, prompts, context):
    batch = tokenizer(prompts, return_tensors="pt", padding=True, padding_side="left").to(DEVICE)
    inputs, mask, cache, end = batch.input_ids, batch.attention_mask, None, tokenizer.eos_token_id
    positions, room = (mask.cumsum(1) - 1).clamp(min=0), context - mask.sum(1)
    written, alive = torch.full((len(prompts), context), end, device=DEVICE), torch.arange(len(prompts), device=DEVICE)
    for step in range(context):
        output = model(inputs, mask, positions, cache, use_cache=True, logits_to_keep=1)
        inputs, cache = output.logits.argmax(-1), output.past_key_values
        written[alive, step] = torch.where(step < room[alive], inputs[:, 0], end)
        mask, positions = torch.nn.functional.pad(mask, (0, 1), value=1), positions[:, -1:] + 1
        if step % STEPS_BETWEEN_LOOKS == 0:
            going = (written[alive, : step + 1] != end).all(1).nonzero()[:, 0]
            if not len(going):
                break
            alive, inputs, mask, positions = alive[going], inputs[going], mask[going], positions[going]
            cache.batch_select_indices(going)
    return [tokenizer.decode(tokens[: tokens.index(end)]) for tokens in written.tolist()]


def answer(given, name):
    # cuDNN plans anew for each length, and every step has another.
    torch.backends.cuda.enable_cudnn_sdp(False)
    tokenizer = AutoTokenizer.from_pretrained(given.model)
    tokenizer.pad_token = tokenizer.eos_token
    dtype = torch.bfloat16 if DEVICE == "cuda" else torch.float32
    model = AutoModelForCausalLM.from_pretrained(
        given.work / f"model-{name}", dtype=dtype, attn_implementation="grouped"
    )
    model.to(DEVICE).eval()
    questions = sorted(
        pq.read_table(given.work / "questions.parquet").to_pylist(), key=lambda row: row["prompt_tokens"]
    )
    with (given.work / f"answers-{name}.jsonl").open("w") as out:
        for start in range(0, len(questions), QUESTIONS_AT_ONCE):
            asked = questions[start : start + QUESTIONS_AT_ONCE]
            texts = complete(model, tokenizer, [row["prompt"] for row in asked], given.context)
            for row, text in zip(asked, texts, strict=True):
                keys = {key: row[key] for key in ("set", "id", "target", "task")}
                print(json.dumps(keys | {"completion": text}), file=out)
    print(f"{name}: answered {len(questions):,} questions", flush=True)
