"""
GPT-2 in plain NumPy. Its logits and its text have the same bits on every device.

    python examples/gpt2.py "Once upon a time" [--seed 7] [--model NAME_OR_FOLDER] [--device cuda]

It needs the `models` extra. Without a seed, each token is the likeliest one.
"""

import argparse
import json
import math
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

import samebits as sb
from samebits.ir.extras import install_hint

MODEL = "distilbert/distilgpt2"
FILES = ("config.json", "model.safetensors", "tokenizer.json")
# Each shape is compiled once, so prompts and caches are padded to a multiple of this length.
BUCKET = 64


class Config(NamedTuple):
    """The sizes are distilgpt2's unless given."""

    layers: int = 6
    heads: int = 12
    width: int = 768
    vocabulary: int = 50257
    positions: int = 1024
    epsilon: float = 1e-5


def layer_norm(x, gain, bias, epsilon):
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = (centred * centred).mean(axis=-1, keepdims=True)
    return centred / np.sqrt(variance + epsilon) * gain + bias


def gelu(x):
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def softmax(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def attend(queries, keys, values, visible, heads):
    """
    A position that is not visible has a weight of exactly zero. Zeros at the end of a sum or a
    product change no bit, so neither the cache's length nor the later tokens matter.
    """
    q, k, v = (x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for x in (queries, keys, values))
    scores = np.where(visible, q @ k.swapaxes(2, 3) / math.sqrt(q.shape[-1]), -np.inf)
    return (softmax(scores) @ v).swapaxes(1, 2).reshape(queries.shape)


def transform(config, weights, cache, tokens, where, length):
    """The last hidden states of `tokens`, which lie at `where` among the first `length` places."""
    visible = sb.arange(length) <= sb.arange(length)[where, None]
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][where]

    def pair(name):
        return weights[f"{name}.weight"], weights[f"{name}.bias"]

    def dense(x, name):
        matrix, bias = pair(name)
        return x @ matrix + bias

    for number, (keys, values) in enumerate(cache):
        layer = f"h.{number}"
        normal = layer_norm(x, *pair(f"{layer}.ln_1"), config.epsilon)
        q, k, v = np.split(dense(normal, f"{layer}.attn.c_attn"), 3, axis=-1)
        keys[:, where], values[:, where] = k, v
        mixed = attend(q, keys[:, :length], values[:, :length], visible, config.heads)
        x = x + dense(mixed, f"{layer}.attn.c_proj")
        normal = layer_norm(x, *pair(f"{layer}.ln_2"), config.epsilon)
        x = x + dense(gelu(dense(normal, f"{layer}.mlp.c_fc")), f"{layer}.mlp.c_proj")
    return layer_norm(x, *pair("ln_f"), config.epsilon)


@sb.compile(static=("config", "capacity"))
def read_prompt(config, weights, tokens, capacity):
    """The logits after each of `tokens` (batch, length), and a cache of `capacity` places."""
    batch, length = tokens.shape
    shape = (batch, capacity, config.width)
    cache = [[sb.zeros(shape, np.float32) for _ in range(2)] for _ in range(config.layers)]
    hidden = transform(config, weights, cache, tokens, slice(length), length)
    return hidden @ weights["wte.weight"].T, cache


@sb.compile(static="config", donate="cache")
def read_token(config, weights, cache, tokens, position):
    """The logits after one more token for each row. The cache is updated in place."""
    capacity = cache[0][0].shape[1]
    where = np.reshape(position, 1)
    hidden = transform(config, weights, cache, tokens[:, None], where, capacity)
    return hidden[:, 0] @ weights["wte.weight"].T, cache


@sb.compile
def likeliest(logits):
    return np.argmax(logits, axis=-1)


@sb.compile
def drawn(logits, key, position, temperature):
    """The largest logit after Gumbel noise is a draw from their softmax."""
    uniform = sb.random.uniform(sb.random.fold_in(key, position), logits.shape, np.float32)
    return np.argmax(logits / temperature - np.log(-np.log(uniform)), axis=-1)


def generate(config, weights, prompt, count, seed=None, temperature=1.0):
    """Yields `count` tokens that follow the list `prompt`."""
    if not prompt or len(prompt) + count > config.positions:
        raise ValueError(
            f"the model reads 1 to {config.positions} tokens, "
            f"but the prompt has {len(prompt)} and {count} are to follow"
        )
    length, capacity = (
        min(math.ceil(n / BUCKET) * BUCKET, config.positions)
        for n in (len(prompt), len(prompt) + count)
    )
    # Each place of the padding is written again before it becomes visible.
    padded = np.array([prompt + [0] * (length - len(prompt))])
    logits, cache = read_prompt(config, weights, padded, capacity)
    logits = logits[:, len(prompt) - 1]
    key = None if seed is None else sb.random.key(seed)
    for position in range(len(prompt), len(prompt) + count):
        token = likeliest(logits) if key is None else drawn(logits, key, position, temperature)
        yield token.item()
        if position + 1 < len(prompt) + count:
            logits, cache = read_token(config, weights, cache, token, position)


def shapes(config):
    """Of each weight, under its name in a checkpoint."""
    width = config.width
    found = {"wte.weight": (config.vocabulary, width), "wpe.weight": (config.positions, width)}
    parts = {"ln_f": (width,)}
    for number in range(config.layers):
        parts |= {
            f"h.{number}.ln_1": (width,),
            f"h.{number}.attn.c_attn": (width, 3 * width),
            f"h.{number}.attn.c_proj": (width, width),
            f"h.{number}.ln_2": (width,),
            f"h.{number}.mlp.c_fc": (width, 4 * width),
            f"h.{number}.mlp.c_proj": (4 * width, width),
        }
    for name, shape in parts.items():
        found |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    return found


def seeded_weights(config, seed, device=None):
    """Untrained weights, for tests and timings where there is no checkpoint."""
    sizes = [math.prod(shape) for shape in shapes(config).values()]
    noise = sb.random.uniform(
        sb.random.key(seed, device=device), sum(sizes), np.float32, -0.05, 0.05
    )
    parts, weights = np.split(np.asarray(noise), np.cumsum(sizes[:-1])), {}
    for (name, shape), part in zip(shapes(config).items(), parts):
        is_gain = "ln_" in name and name.endswith("weight")
        weights[name] = sb.asarray(part.reshape(shape) + np.float32(is_gain), device=device)
    return weights


def load(model, device=None):
    """The config, the weights and the tokenizer, from a folder or by name from Hugging Face."""
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    folder = Path(model)
    if not folder.is_dir():
        folder = Path(snapshot_download(str(model), allow_patterns=list(FILES)))
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise ValueError(f"{model} lacks {' and '.join(missing)}")
    given = json.loads((folder / "config.json").read_text())
    expected = {
        "model_type": "gpt2",
        "activation_function": "gelu_new",
        "scale_attn_weights": True,
        "scale_attn_by_inverse_layer_idx": False,
        "tie_word_embeddings": True,
    }
    for name, value in expected.items():
        if given.get(name, value) != value:
            raise ValueError(f"{model} has {name} = {given[name]!r}, and GPT-2 has {value!r}")
    fields = "n_layer n_head n_embd vocab_size n_positions layer_norm_epsilon".split()
    config = Config(*(given.get(field, usual) for field, usual in zip(fields, Config(layers=12))))
    tensors = load_file(folder / "model.safetensors")
    tensors = {name.removeprefix("transformer."): tensor for name, tensor in tensors.items()}
    for name, shape in shapes(config).items():
        if name not in tensors or tensors[name].shape != shape:
            raise ValueError(f"{model} needs {name} of the shape {shape}")
    weights = {
        name: sb.asarray(tensors[name], np.float32, device=device) for name in shapes(config)
    }
    return config, weights, Tokenizer.from_file(str(folder / "tokenizer.json"))


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.strip().splitlines()[0])
    parser.add_argument("prompt")
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add")
    parser.add_argument("--seed", type=int, help="draw the tokens at random, from this seed")
    parser.add_argument("--temperature", type=float, default=0.8, help="of the draws")
    parser.add_argument("--device")
    options = parser.parse_args(argv)
    if options.tokens < 0 or not options.temperature > 0:
        parser.error("--tokens must not be negative, and --temperature must be positive")
    try:
        config, weights, tokenizer = load(options.model, options.device)
        prompt = tokenizer.encode(options.prompt).ids
        new = generate(config, weights, prompt, options.tokens, options.seed, options.temperature)
        print(tokenizer.decode([*prompt, *new]))
    except ImportError as error:
        sys.exit(f"{error}\nhint: {install_hint('models')}")
    except (sb.Error, OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
