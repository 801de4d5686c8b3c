"""examples/gpt2.py on a tiny configuration: right, and the same bytes however it is fed."""

import json

import numpy as np
import pytest

import samebits as sb
from examples import gpt2
from tests.helpers import assert_same_bits, python

TINY = gpt2.Config(layers=2, heads=2, width=32, vocabulary=101, positions=24)
LENGTH = 11
TOKENS = np.random.default_rng(0).integers(0, TINY.vocabulary, (8, LENGTH))
DIGEST = "ece29920ad0be395776da8cd4438dafe21227f07eaff1568e435723972f18f31"


def weights_on(device):
    """Larger than the seeded ones, so that attention and the text depend on the context."""
    weights = gpt2.seeded_weights(TINY, 0, "interpreter")
    return {
        name: sb.asarray(np.asarray(weight) * (1 if "ln_" in name else 8), device=device)
        for name, weight in weights.items()
    }


def in_float64(weights, tokens):
    """The model once more, a head at a time and with no cache."""
    w = {name: np.asarray(weight, np.float64) for name, weight in weights.items()}

    def norm(x, name):
        scaled = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1)[:, None] + 1e-5)
        return scaled * w[name + ".weight"] + w[name + ".bias"]

    def linear(x, name):
        return x @ w[name + ".weight"] + w[name + ".bias"]

    x = w["wte.weight"][tokens] + w["wpe.weight"][: len(tokens)]
    for layer in ("h.0.", "h.1."):
        parts = np.hsplit(linear(norm(x, layer + "ln_1"), layer + "attn.c_attn"), 6)
        heads = []
        for q, k, v in (parts[0::2], parts[1::2]):
            odds = np.tril(np.exp(q @ k.T / 4))
            heads.append(odds / odds.sum(1)[:, None] @ v)
        x = x + linear(np.hstack(heads), layer + "attn.c_proj")
        y = linear(norm(x, layer + "ln_2"), layer + "mlp.c_fc")
        y = y / (1 + np.exp(-np.sqrt(8 / np.pi) * (y + 0.044715 * y**3)))
        x = x + linear(y, layer + "mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


@pytest.mark.parametrize(
    "any_device",
    ["interpreter", "cpu", "cuda", pytest.param("cuda:emulated", marks=pytest.mark.slow)],
    indirect=True,
)
def test_alone_in_a_batch_and_token_by_token(any_device):
    weights = weights_on(any_device)
    alone, _ = gpt2.read_prompt(TINY, weights, TOKENS[5:6], 16)
    assert (alone.device, sb.digest(alone)) == (any_device, DIGEST)
    np.testing.assert_allclose(alone[0], in_float64(weights, TOKENS[5]), atol=2e-5)
    alone = np.asarray(alone)

    together, _ = gpt2.read_prompt(TINY, weights, TOKENS, 16)
    assert_same_bits(np.asarray(together)[5:6], alone)

    empty = np.zeros((1, TINY.positions, TINY.width), np.float32)
    cache = [[sb.asarray(empty, device=any_device) for _ in "kv"] for _ in range(TINY.layers)]
    for position in range(LENGTH):
        logits, cache = gpt2.read_token(TINY, weights, cache, TOKENS[5:6, position], position)
        assert_same_bits(logits, alone[:, position])


def test_the_cache_is_updated_in_place():
    weights = weights_on("cpu")
    empty = np.zeros((1, TINY.positions, TINY.width), np.float32)
    cache = [[sb.asarray(empty, device="cpu") for _ in "kv"] for _ in range(TINY.layers)]

    def addresses():
        return [part.node.buffer.block.address for layer in cache for part in layer]

    before = addresses()
    _, cache = gpt2.read_token(TINY, weights, cache, TOKENS[0, :1], 3)
    assert addresses() == before
    assert np.asarray(cache[1][0])[0].any(axis=1).nonzero()[0].tolist() == [3]
    with pytest.raises(IndexError):
        gpt2.read_token(TINY, weights, cache, TOKENS[0, :1], TINY.positions)


def test_greedy_and_seeded_tokens(on_interpreter):
    weights, prompt = weights_on("interpreter"), TOKENS[0, :5].tolist()
    text = prompt + list(gpt2.generate(TINY, weights, prompt, 6))
    assert in_float64(weights, text)[4:-1].argmax(axis=1).tolist() == text[5:]
    draws = [list(gpt2.generate(TINY, weights, prompt, 4, seed, 2.0)) for seed in (1, 1, 2)]
    assert draws[0] == draws[1] != draws[2]
    for bad, count in (([], 1), (prompt, 20)):
        with pytest.raises(ValueError, match="reads 1 to 24 tokens"):
            next(gpt2.generate(TINY, weights, bad, count))


def test_draws_follow_the_softmax(on_interpreter):
    odds = np.array([0.1, 0.2, 0.7], np.float32)
    logits = np.tile(np.log(odds) / 2, (4000, 1))
    counts = np.bincount(gpt2.drawn(logits, sb.random.key(0), 0, 0.5).tolist())
    np.testing.assert_allclose(counts / 4000, odds, atol=0.025)


@pytest.fixture
def folder(tmp_path):
    pytest.importorskip("huggingface_hub")
    save_file = pytest.importorskip("safetensors.numpy").save_file
    tokenizers = pytest.importorskip("tokenizers")
    sizes = {"n_layer": 2, "n_head": 2, "n_embd": 32, "vocab_size": 101, "n_positions": 24}
    (tmp_path / "config.json").write_text(json.dumps(sizes))
    tensors = {f"transformer.{name}": np.array(x) for name, x in weights_on("interpreter").items()}
    save_file(tensors, tmp_path / "model.safetensors")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{k}": k for k in range(101)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    words.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


def test_the_command_reads_a_folder(folder, capsys, on_interpreter):
    gpt2.main(["w3 w1 w4", "--model", str(folder), "--tokens", "3"])
    expected = [3, 1, 4, *gpt2.generate(TINY, weights_on("interpreter"), [3, 1, 4], 3)]
    assert capsys.readouterr().out.split() == [f"w{token}" for token in expected]


def test_the_command_refuses_other_models(folder, on_interpreter):
    def refusal(**config):
        (folder / "config.json").write_text(json.dumps(config))
        with pytest.raises(SystemExit) as raised:
            gpt2.main(["w3", "--model", str(folder)])
        return str(raised.value)

    assert "model_type = 'bert'" in refusal(model_type="bert")
    assert "needs wte.weight of the shape (50257, 768)" in refusal(n_layer=2)
    (folder / "tokenizer.json").unlink()
    assert "lacks tokenizer.json" in refusal()


@pytest.mark.slow
def test_the_real_model_agrees_with_transformers():
    pytest.importorskip("transformers")
    done = python("-m", "benchmarks.gpt2", "--only", "results")
    assert done.returncode == 0 and "the greedy text is the peer's" in done.stdout, done.stderr
