"""
examples/gpt2.py beside Transformers in eager PyTorch: its results, its speed and its first call.

    python -m benchmarks.gpt2 [--device cuda] [--seeded] [--only results speed compiling]

`--seeded` gives both the same untrained weights of distilgpt2's shapes, and downloads nothing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np
import torch
import transformers

import samebits as sb
from benchmarks.products import Row, report, use_true_float32
from examples import gpt2

PROMPT, CAPACITY, GREEDY_TOKENS = 256, 320, 40
TOLERANCE = 1e-3
PROMPT_BOUND = 0.8
TOKEN_BOUNDS = {"cpu": 0.8, "cuda": 2.0}
COLD_SECONDS, CACHED_SECONDS = 30, 2
TEXT = "A lighthouse keeper wrote in her log that the fog had lifted by noon, and that the ships"
# Of the logits of `some_tokens`, with the seeded weights. It is the same on every device.
SEEDED_DIGEST = "f62adff013a73d5b73025044d8d80bcb2674db368642e486894e8a5109579255"

FIRST_CALL = """
import sys, time
import numpy as np, samebits as sb
from examples import gpt2
config, device, prompt, capacity = gpt2.Config(), sys.argv[1], *map(int, sys.argv[2:])
shapes = gpt2.shapes(config).items()
weights = {name: sb.asarray(np.full(shape, 0.01, "f"), device=device) for name, shape in shapes}
cache = None
for _ in range(2):
    started = time.perf_counter()
    if cache is None:
        logits, cache = gpt2.read_prompt(config, weights, np.zeros((1, prompt), int), capacity)
    else:
        logits, cache = gpt2.read_token(config, weights, cache, np.zeros(1, int), prompt)
    sb.eval(logits)
    print(time.perf_counter() - started)
"""


def require(holds: Any, what: str) -> None:
    if not holds:
        sys.exit(f"it is not true that {what}")
    print(what, flush=True)


def some_tokens(config: gpt2.Config, rows: int = 1) -> Any:
    return (np.arange(rows * PROMPT).reshape(rows, PROMPT) ** 2 * 7919 + 13) % config.vocabulary


def peer_with(config: gpt2.Config, weights: dict[str, Any]) -> Any:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=config.layers))
    tensors = {name: torch.from_numpy(np.array(weight)) for name, weight in weights.items()}
    model.transformer.load_state_dict(tensors)
    return model


def check_logits(config: gpt2.Config, weights: Any, peer: Any, tokens: Any) -> Any:
    logits = np.asarray(gpt2.read_prompt(config, weights, tokens, CAPACITY)[0])
    theirs = peer(torch.from_numpy(tokens).to(peer.device)).logits.cpu().numpy()
    error = np.abs(logits - theirs).max()
    require(error <= TOLERANCE, f"the logits are within {TOLERANCE} of the peer's: {error:.1e}")
    return logits


def check_bytes(config: gpt2.Config, weights: Any, tokens: Any, alone: Any) -> None:
    batch = np.insert(some_tokens(config, 7) // 2, 5, tokens[0], axis=0)
    together = np.asarray(gpt2.read_prompt(config, weights, batch, CAPACITY)[0][5])
    require(together.tobytes() == alone.tobytes(), "they have the same bytes in a batch of eight")
    shape, device = (1, CAPACITY, config.width), weights["wte.weight"].device
    cache = [
        [sb.zeros(shape, sb.float32, device=device) for _ in "kv"] for _ in range(config.layers)
    ]
    stepped = []
    for position in range(PROMPT):
        logits, cache = gpt2.read_token(config, weights, cache, tokens[:, position], position)
        stepped.append(np.asarray(logits).tobytes())
    require(b"".join(stepped) == alone.tobytes(), "they have the same bytes token by token")


def check_text(config: gpt2.Config, weights: Any, peer: Any, tokenizer: Any) -> None:
    prompt = tokenizer.encode(TEXT).ids
    ours = list(gpt2.generate(config, weights, prompt, GREEDY_TOKENS))
    given = torch.tensor([prompt], device=peer.device)
    theirs = peer.generate(given, max_new_tokens=GREEDY_TOKENS, do_sample=False)[0, len(prompt) :]
    require(ours == theirs.tolist(), f"the greedy text is the peer's: {tokenizer.decode(ours)!r}")


def speed_rows(config: gpt2.Config, weights: Any, peer: Any, device: str) -> list[Row]:
    """Both give every logit of the prompt. A token ends when its number has reached Python."""
    tokens = some_tokens(config)
    given = torch.from_numpy(tokens).to(device)
    _, cache = gpt2.read_prompt(config, weights, tokens, CAPACITY)
    token, their_token, past = tokens[:, 0], given[:, :1], peer(given).past_key_values

    def our_step() -> int:
        nonlocal cache, token
        logits, cache = gpt2.read_token(config, weights, cache, token, PROMPT)
        token = gpt2.likeliest(logits)
        return token.item()

    def their_step() -> int:
        nonlocal their_token
        their_token = peer(their_token, past_key_values=past).logits.argmax(-1)
        past.crop(-1)
        return their_token.item()

    steps = [[step() for _ in range(4)] for step in (our_step, their_step)]
    require(steps[0] == steps[1], "both choose the same tokens")
    return [
        Row(
            f"a prompt of {PROMPT} tokens",
            lambda: gpt2.read_prompt(config, weights, tokens, CAPACITY),
            [lambda: peer(given)],
            PROMPT_BOUND,
        ),
        Row("each further token", our_step, [their_step], TOKEN_BOUNDS[device]),
    ]


def first_calls(device: str) -> bool:
    """In a new process that has its weights on the device. The run and its spot check count."""
    holds = True
    with tempfile.TemporaryDirectory() as cache:
        for name, bound in (("empty cache", COLD_SECONDS), ("full cache", CACHED_SECONDS)):
            command = [sys.executable, "-c", FIRST_CALL, device, str(PROMPT), str(CAPACITY)]
            output = subprocess.check_output(command, env=os.environ | {"SAMEBITS_CACHE": cache})
            prompt, token = map(float, output.split())
            print(f"first call, {name}: prompt {prompt:.2f} s, token {token:.2f} s (under {bound})")
            holds &= max(prompt, token) < bound
    return holds


@torch.inference_mode()
def main() -> None:
    parts = ("results", "speed", "compiling")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seeded", action="store_true")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args()
    device, verdicts = options.device, []
    use_true_float32()
    if {"results", "speed"} & set(options.only):
        if options.seeded:
            config, tokenizer = gpt2.Config(), None
            weights = gpt2.seeded_weights(config, 0, device)
            peer, tokens = peer_with(config, weights), some_tokens(config)
        else:
            config, weights, tokenizer = gpt2.load(gpt2.MODEL, device)
            peer = transformers.GPT2LMHeadModel.from_pretrained(gpt2.MODEL)
            tokens = np.resize(tokenizer.encode(TEXT).ids, (1, PROMPT))
        peer = peer.to(device).eval()
        logits = check_logits(config, weights, peer, tokens)
        print(f"their digest is {sb.digest(logits)}")
        if options.seeded:
            require(sb.digest(logits) == SEEDED_DIGEST, "it is the digest of every device")
        if "results" in options.only:
            check_bytes(config, weights, tokens, logits)
            if tokenizer:
                check_text(config, weights, peer, tokenizer)
        if "speed" in options.only:
            verdicts += [report(row, device) for row in speed_rows(config, weights, peer, device)]
    if "compiling" in options.only:
        verdicts.append(first_calls(device))
    if not all(verdicts):
        sys.exit("too slow")


if __name__ == "__main__":
    main()
