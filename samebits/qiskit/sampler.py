"""`Sampler`: Qiskit's V2 sampler, for static and dynamic circuits."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from qiskit.primitives import BaseSamplerV2, BitArray, DataBin, SamplerPubResult
from qiskit.primitives.containers.sampler_pub import SamplerPub

from samebits.frontend.circuit.circuit import Circuit
from samebits.frontend.circuit.simulate import measured_bits
from samebits.ir.types import U8
from samebits.qiskit.jobs import Jobs
from samebits.qiskit.seeds import entry_seeds


class Sampler(BaseSamplerV2):  # type: ignore[misc]
    """
    Takes the place of `StatevectorSampler`.

    Each entry of a pub has the shots of `sb.sample`, with the seed that `entry_seed` gives it.
    """

    def __init__(
        self,
        *,
        default_shots: int = 1024,
        seed: np.random.Generator | int | None = None,
        format: str = "q30",
        device: str | None = None,
        check: str | None = None,
        optimize: int = 0,
    ):
        self._jobs = Jobs(seed, format, device, check, optimize)
        self._default_shots = default_shots

    @property
    def default_shots(self) -> int:
        return self._default_shots

    @property
    def seed(self) -> np.random.Generator | int | None:
        return self._jobs.seed

    def run(self, pubs: Iterable[Any], *, shots: int | None = None) -> Any:
        shots = self._default_shots if shots is None else shots
        coerced = [SamplerPub.coerce(pub, shots) for pub in pubs]
        if any(not pub.circuit.cregs for pub in coerced):
            message = "a circuit has no classical registers, so its result is empty; measure it"
            warnings.warn(message, UserWarning, stacklevel=2)
        return self._jobs.submit(self._run_pub, coerced)

    def _run_pub(self, pub: Any, seed: int, number: int) -> Any:
        source, seeds = pub.circuit, entry_seeds(seed, number, pub.shape)
        values = pub.parameter_values.as_array(source.parameters)
        columns = {reg.name: [source.find_bit(bit).index for bit in reg] for reg in source.cregs}
        packed = {
            name: np.zeros((*pub.shape, pub.shots, -(-len(bits) // 8)), U8)
            for name, bits in columns.items()
        }
        for entry in np.ndindex(pub.shape):
            circuit = Circuit.from_qiskit(source, values[entry])
            bits = measured_bits(circuit, pub.shots, int(seeds[entry]), **self._jobs.options)
            for name, own in columns.items():
                packed[name][entry] = np.packbits(bits[:, own], axis=1, bitorder="little")[:, ::-1]
        data = {name: BitArray(packed[name], len(own)) for name, own in columns.items()}
        metadata = {"shots": pub.shots, "circuit_metadata": source.metadata, "seeds": seeds}
        return SamplerPubResult(DataBin(**data, shape=pub.shape), metadata=metadata)
