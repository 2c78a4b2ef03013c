"""Fine-tune a small model on a task export with TRL, and write its answers to the test split for `warpmill eval`."""

import argparse
import json
import sys
from pathlib import Path

import torch
from datasets import load_dataset
from trl import SFTConfig, SFTTrainer


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a folder made by `warpmill export --task ...`")
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--max-tokens", type=int, default=2048)
    parser.add_argument("--questions", type=int, default=100, help="how many of the test split to answer")
    parser.add_argument("--out", type=Path, default=Path("predictions.jsonl"))
    return parser.parse_args()


def train(data, given):
    on_gpu = torch.cuda.is_available()
    config = SFTConfig(
        output_dir="model",
        max_steps=given.steps,
        per_device_train_batch_size=given.batch,
        learning_rate=3e-4,
        max_length=given.max_tokens,
        logging_steps=max(1, given.steps // 20),
        bf16=on_gpu,
        gradient_checkpointing=on_gpu,
        save_strategy="no",
        report_to=[],
    )
    # With `prompt` and `completion` columns, TRL takes the loss on the completion alone.
    trainer = SFTTrainer(given.model, args=config, train_dataset=data.select_columns(["prompt", "completion"]))
    trainer.train()
    trainer.save_model()
    return trainer.model.eval(), trainer.processing_class


def answer(model, tokenizer, prompt, max_tokens):
    """None if the prompt leaves no room for one."""
    inputs = tokenizer(prompt, return_tensors="pt").to(model.device)
    if inputs["input_ids"].shape[1] >= max_tokens:
        return None
    output = model.generate(**inputs, max_length=max_tokens, do_sample=False, use_cache=True)
    return tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def main():
    given = parse_arguments()
    data = load_dataset(given.dataset, given.target)
    if missing := {"train", "test"} - data.keys():
        sys.exit(f"{given.dataset} has no rows in {' or '.join(sorted(missing))}: export more, or with more tokens")
    model, tokenizer = train(data["train"], given)
    with given.out.open("w") as out:
        for row in data["test"].to_list()[: given.questions]:
            completion = answer(model, tokenizer, row["prompt"], given.max_tokens)
            if completion is None:
                print(f"skipped {row['id']}: its prompt alone fills --max-tokens", file=sys.stderr)
                continue
            print(
                json.dumps({key: row[key] for key in ("id", "target", "task")} | {"completion": completion}), file=out
            )


if __name__ == "__main__":
    main()
