"""The integer model of the network: the bit-exact reference for the hardware."""

from dataclasses import dataclass

import numpy as np

from partsight.fpga.layers import Layer

_BATCH_SIZE = 256


def count_signed_bits(max_magnitude: int) -> int:
    """Return the two's complement width of the range from `-max_magnitude` to `max_magnitude`."""
    return int(max_magnitude).bit_length() + 1


@dataclass(frozen=True)
class FixedPointLayer:
    layer: Layer  # integer weights and biases; each bias includes the rounding offset of the shift
    shift: int
    saturation_limit: int  # outputs are clipped to this magnitude, and with ReLU also at zero

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        sums = self.layer.extract_windows(inputs) @ self.layer.weights.T + self.layer.biases
        lower_limit = 0 if self.layer.relu else -self.saturation_limit
        return self.layer.apply_pooling((sums >> self.shift).clip(lower_limit, self.saturation_limit))

    def compute_max_sum(self, max_input: int) -> int:
        """Return a bound on the magnitude of every partial sum, for inputs of magnitude up to `max_input`."""
        return int((np.abs(self.layer.weights).sum(axis=1) * max_input + np.abs(self.layer.biases)).max())


@dataclass(frozen=True)
class FixedPointNetwork:
    layers: list[FixedPointLayer]
    input_fraction_bits: int  # fractional bits of a radius
    input_limit: int
    score_scale: float  # logits per unit of score

    @property
    def class_count(self) -> int:
        return self.layers[-1].layer.output_count

    @property
    def input_bits(self) -> int:
        return self.input_limit.bit_length()

    @property
    def weight_bits(self) -> int:
        return count_signed_bits(max(np.abs(fixed.layer.weights).max() for fixed in self.layers))

    @property
    def max_value(self) -> int:
        """The largest magnitude of a multiplier operand, for any bit pattern at the input."""
        return max([2**self.input_bits - 1, *(fixed.saturation_limit for fixed in self.layers[:-1])])

    @property
    def sum_bits(self) -> int:
        return count_signed_bits(max(fixed.compute_max_sum(self.max_value) for fixed in self.layers))

    def quantize_inputs(self, radii: np.ndarray) -> np.ndarray:
        """Convert (N, 180) radii in 0..1 to fixed point."""
        return np.rint(radii * 2**self.input_fraction_bits).clip(0, self.input_limit).astype(np.int64)

    def compute_scores(self, inputs: np.ndarray) -> np.ndarray:
        """Return (N, classes) integer scores for (N, 180) quantized radii. Ties go to the lowest class index."""
        batches = np.split(inputs.astype(np.int64), range(_BATCH_SIZE, len(inputs), _BATCH_SIZE))
        for layer in self.layers:
            batches = list(map(layer, batches))
        return np.concatenate(batches)
