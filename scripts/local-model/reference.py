#!/usr/bin/env python3
"""Writes tiny random-weight models, and what transformers makes of them, as fixtures for the built-in model.

Needs torch and transformers. The tests need neither.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import tokenizers  # type: ignore[import-not-found, unused-ignore]
import torch  # type: ignore[import-not-found, unused-ignore]
import transformers  # type: ignore[import-not-found, unused-ignore]

FIXTURES = Path(__file__).resolve().parents[2] / "buffaly-providers/tests/it/local/fixtures"
CHARACTERS = ["\n", *map(chr, range(32, 127))]
REPLY_TOKENS = 64
# Rounding differs between processors, so a reply is cut before a step whose best two scores are closer than this.
MARGIN = 5e-4
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 2048,
    "bos_token_id": None,
    "eos_token_id": None,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
# Name: architecture, its settings, template, type of the stored weights, largest shard.
MODELS: dict[str, tuple[str, dict[str, Any], str, torch.dtype, str]] = {
    "llama3": ("llama", {"rope_parameters": LLAMA3_ROPE, "rms_norm_eps": 1e-5}, "bare", torch.bfloat16, "1MB"),
    "qwen2": (
        "qwen2",
        {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e3, "factor": 2.0}},
        "tagged",
        torch.float16,
        "24KB",
    ),
    "qwen3": ("qwen3", {"head_dim": 12, "tie_word_embeddings": True}, "tagged", torch.bfloat16, "1MB"),
    "smollm3": (
        "smollm3",
        {"no_rope_layers": [1, 0], "pad_token_id": None, "tie_word_embeddings": False},
        "tagged",
        torch.bfloat16,
        "1MB",
    ),
}

SCHEMA = {"properties": {"city": {"type": "string"}}, "required": ["city"], "type": "object"}
TOOL = {"type": "function", "function": {"name": "weather", "description": "Today's <forecast>", "parameters": SCHEMA}}
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Oslo", "days": [1, 2.5, None]}}}
GREETING = [{"role": "user", "content": "Hello"}]
# Long enough to be read in several steps.
ERRAND = [
    {"role": "system", "content": "Be brief. " * 20},
    {"role": "user", "content": "Is it raining in Oslo?"},
    {"role": "assistant", "content": "", "reasoning_content": "I should look.", "tool_calls": [CALL]},
    {"role": "tool", "content": "Sleet, 2 degrees"},
]


def make_tokenizer(template: str) -> transformers.PreTrainedTokenizerFast:
    """One token for each printable character, so that a reply's text shows its tokens."""
    inner = tokenizers.Tokenizer(tokenizers.models.BPE({text: id for id, text in enumerate(CHARACTERS)}, []))
    inner.decoder = tokenizers.decoders.Fuse()
    inner.add_special_tokens(["<|start|>", "<|end|>"])
    inner.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, bos_token="<|start|>", eos_token="<|end|>")
    tokenizer.chat_template = (FIXTURES / f"{template}.jinja").read_text()
    return tokenizer


def make_model(architecture: str, settings: dict[str, Any], vocabulary: int) -> transformers.PreTrainedModel:
    config = transformers.AutoConfig.for_model(architecture, vocab_size=vocabulary, **SIZES, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    torch.manual_seed(1)
    # The usual start, with small matrices, unit norms and no bias, would hide most mistakes.
    for name, parameter in model.named_parameters():
        parameter.data.normal_(1.0 if "norm" in name else 0.0, 0.3)
    # Low scores keep control tokens out of the replies.
    model.lm_head.weight.data[len(CHARACTERS) :] *= 0.01
    return model


def answer(
    model: transformers.PreTrainedModel,
    tokenizer: transformers.PreTrainedTokenizerFast,
    messages: list[Any],
    tools: list[Any] | None,
) -> dict[str, Any]:
    """Takes the best token each time, with no cache."""
    prompt = tokenizer.apply_chat_template(messages, tools=tools, add_generation_prompt=True, return_dict=False)
    reply: list[int] = []
    while len(reply) < REPLY_TOKENS:
        scores, tokens = model(torch.tensor([prompt + reply]), use_cache=False).logits[0, -1].topk(2)
        if scores[0] - scores[1] < MARGIN:
            break
        reply.append(int(tokens[0]))
    return {"input_tokens": len(prompt), "output_tokens": len(reply), "text": tokenizer.decode(reply)}


def main() -> None:
    for name, (architecture, settings, template, dtype, shard) in MODELS.items():
        folder, tokenizer = FIXTURES / name, make_tokenizer(template)
        shutil.rmtree(folder, ignore_errors=True)
        make_model(architecture, settings, len(tokenizer)).to(dtype).save_pretrained(folder, max_shard_size=shard)
        tokenizer.save_pretrained(folder)
        tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
        model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        expected = {
            "reference": f"transformers {transformers.__version__}, torch {torch.__version__}",
            "greeting": answer(model, tokenizer, GREETING, None),
            "errand": answer(model, tokenizer, ERRAND, [TOOL]),
        }
        (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    main()
