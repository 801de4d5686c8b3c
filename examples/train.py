"""
Trains a small network to tell three spirals apart, and prints a digest of its weights.

The digest is the same on every device: python examples/train.py [--device cuda]
"""

import argparse

import samebits as sb

STEPS, BATCH, POINTS, CLASSES = 200, 64, 768, 3
WIDTHS = (2, 32, 32, CLASSES)


def spirals(key):
    labels = sb.arange(POINTS) % CLASSES
    along, across = sb.random.split(key)
    radius = sb.random.uniform(along, (POINTS,), sb.float32, 0.2, 2.0)
    angle = labels.astype(sb.float32) * (2 * sb.pi / CLASSES) + 2 * radius
    angle += 0.15 * sb.random.normal(across, (POINTS,), sb.float32)
    return sb.stack([radius * sb.cos(angle), radius * sb.sin(angle)], axis=1), labels


def new_weights(key):
    weights = []
    for own, inputs, outputs in zip(sb.random.split(key, len(WIDTHS) - 1), WIDTHS, WIDTHS[1:]):
        spread = sb.sqrt(1 / inputs).astype(sb.float32)
        matrix = spread * sb.random.normal(own, (inputs, outputs), sb.float32)
        weights += [matrix, sb.zeros(outputs, sb.float32)]
    return weights


def judge(weights, point, label):
    """The cross-entropy of one example, and whether the network is right about it."""
    w1, b1, w2, b2, w3, b3 = weights
    scores = sb.relu(sb.tanh(point @ w1 + b1) @ w2 + b2) @ w3 + b3
    return -sb.log(sb.softmax(scores)[label]), sb.argmax(scores) == label


def loss_and_accuracy(weights, points, labels):
    losses, hits = sb.vmap(judge, in_axes=(None, 0, 0))(weights, points, labels)
    return losses.mean(), hits.mean()


def start(seed):
    for_data, for_weights, for_batches = sb.random.split(sb.random.key(seed), 3)
    weights = new_weights(for_weights)
    return spirals(for_data), weights, [sb.zeros_like(w) for w in weights], for_batches


def step(weights, velocities, points, labels, key, number):
    """Gradient descent with momentum, on a random batch."""
    batch = sb.random.integers(sb.random.fold_in(key, number), (BATCH,), 0, POINTS)
    gradients, _ = sb.grad(loss_and_accuracy, has_aux=True)(weights, points[batch], labels[batch])
    velocities = [0.9 * v + g for v, g in zip(velocities, gradients)]
    return [w - 0.05 * v for w, v in zip(weights, velocities)], velocities


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="by default, SAMEBITS_DEVICE or auto")
    device = parser.parse_args(arguments).device

    data, weights, velocities, key = sb.compile(start, device=device)(0)
    train, measure = (sb.compile(f, device=device) for f in (step, loss_and_accuracy))
    for number in range(1, STEPS + 1):
        weights, velocities = train(weights, velocities, *data, key, number)
        if number == 1 or number % 50 == 0:
            loss, accuracy = measure(weights, *data)
            print(f"step {number:3}  loss {loss:.4f}  accuracy {accuracy:.1%}")
    print("device", weights[0].device)
    print("digest", sb.digest(sb.concat(weights, axis=None)))


if __name__ == "__main__":
    main()
