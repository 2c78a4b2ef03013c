"""Reinforce a small model with TRL's GRPO trainer, on the reward that its answers earn by being run."""

import argparse
from contextlib import contextmanager

import torch
from datasets import load_dataset
from served_reward import ServedReward
from trl import GRPOConfig, GRPOTrainer


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", help="a folder made by `warpmill export --task ...`")
    parser.add_argument("rows", help="an export of the same rows, made without --task; or the URL that serves one")
    parser.add_argument("--target", default="cuda")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a chat model")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--group", type=int, default=8, help="answers to each question")
    parser.add_argument("--max-tokens", type=int, default=2048, help="of an answer")
    return parser.parse_args()


def as_chat(row):
    return {"prompt": [{"role": "user", "content": row["prompt"]}]}


@contextmanager
def reward_function(rows):
    """Give the function that scores the answers. With a server, this machine does not need warpmill."""
    if rows.startswith(("http://", "https://")):
        yield ServedReward(rows).reward
        return
    import warpmill

    with warpmill.Scorer(rows) as scorer:
        yield scorer.reward


def main():
    given, on_gpu = parse_arguments(), torch.cuda.is_available()
    # TRL passes `id`, `target` and `task` on to the reward function.
    questions = load_dataset(given.questions, given.target, split="train")
    questions = questions.select_columns(["id", "target", "task", "prompt"]).map(as_chat)
    config = GRPOConfig(
        output_dir="model",
        max_steps=given.steps,
        per_device_train_batch_size=given.group,
        num_generations=given.group,
        max_completion_length=given.max_tokens,
        logging_steps=max(1, given.steps // 20),
        bf16=on_gpu,
        gradient_checkpointing=on_gpu,
        save_strategy="no",
        report_to=[],
    )
    with reward_function(given.rows) as reward:
        trainer = GRPOTrainer(given.model, reward_funcs=reward, args=config, train_dataset=questions)
        trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
