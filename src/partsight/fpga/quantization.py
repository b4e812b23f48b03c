"""Post-training quantization, with a scale for each layer from calibration crops."""

from dataclasses import replace

import numpy as np

from partsight.fpga.fixed_point import FixedPointLayer, FixedPointNetwork
from partsight.fpga.layers import Layer
from partsight.utils.subsampling import subsample_evenly

MAX_CALIBRATION_CROPS = 2000
_SCORE_LIMIT = 2**23 - 1
_DAMPING = 1e-4
# Fractional bits, from the contour paper's Table 6.
_PAPER_CONVOLUTION_BITS, _PAPER_DENSE_BITS, _PAPER_INPUT_BITS = 12, 8, 7


def _subsample_radii(radii: np.ndarray) -> np.ndarray:
    return radii[subsample_evenly(radii, MAX_CALIBRATION_CROPS)].astype(float)


def _equalize_channels(layers: list[Layer], radii: np.ndarray) -> list[Layer]:
    """Cross-layer equalization: scale each channel up and the next layer's weights down, which preserves outputs."""
    layers, values = list(layers), radii
    for index, next_layer in enumerate(layers[1:]):
        layer = layers[index]
        values = layer(values).reshape(len(values), -1, len(layer.weights))
        activation_peaks, weight_peaks = np.abs(values).max(axis=(0, 1)), np.abs(layer.weights).max(axis=1)
        relative_activations = activation_peaks / (activation_peaks.max() or 1)
        relative_weights = weight_peaks / (weight_peaks.max() or 1)
        gains = 1 / np.maximum(relative_activations, relative_weights).clip(1 / 64)
        layers[index] = replace(layer, weights=layer.weights * gains[:, None], biases=layer.biases * gains)
        layers[index + 1] = replace(
            next_layer, weights=next_layer.weights / np.resize(gains, next_layer.weights.shape[1])
        )
        values = (values * gains).reshape(len(values), -1)
    return layers


def _round_weights(weights: np.ndarray, windows: np.ndarray, limit: int) -> np.ndarray:
    """Round tap by tap, and compensate each error in the later taps (GPTQ; Frantar et al., 2023)."""
    centered = windows - windows.mean(axis=0)
    covariance = centered.T @ centered
    covariance += np.eye(len(covariance)) * (_DAMPING * covariance.diagonal().mean() + 1e-9)
    cholesky_factor, weights = np.linalg.cholesky(np.linalg.inv(covariance)).T, weights.copy()
    for tap, row in enumerate(cholesky_factor):
        error = weights[:, tap] - np.rint(weights[:, tap]).clip(-limit, limit)
        weights[:, tap:] -= np.outer(error, row[tap:] / row[tap])
    return np.rint(weights).astype(np.int64)


def _build_fixed_layer(
    layer: Layer, weights: np.ndarray, biases: np.ndarray, shift: int, limit: int
) -> FixedPointLayer:
    integer_biases = np.rint(biases).clip(-(2**46), 2**46).astype(np.int64) + (2**shift >> 1)
    return FixedPointLayer(replace(layer, weights=weights, biases=integer_biases), shift, limit)


def quantize_network(layers: list[Layer], radii: np.ndarray, bits: int) -> FixedPointNetwork:
    """Calibrate on (N, 180) `radii`. Weights have `bits` including the sign, and activations `bits` excluding it."""
    radii = _subsample_radii(radii)
    weight_limit, limit = 2 ** (bits - 1) - 1, 2**bits - 1
    network = FixedPointNetwork([], bits, limit, 1)
    float_values, integer_values, scale = radii, network.quantize_inputs(radii), 2.0**-bits
    for layer in _equalize_channels(layers, radii):
        windows = layer.extract_windows(integer_values).reshape(-1, layer.taps.shape[1]).astype(float)
        expected_means = layer.extract_windows(float_values).mean(axis=(0, 1)) @ layer.weights.T + layer.biases
        float_values, weight_scale = layer(float_values), (np.abs(layer.weights).max() or 1) / weight_limit
        is_last = len(network.layers) == len(layers) - 1
        # A shift scales by a power of two, so the weights and the activations split the range left unused.
        excess = np.log2(max(np.abs(float_values).max() / (scale * weight_scale * limit), 1))
        shift = 0 if is_last else int(np.floor(excess) + (excess % 1 > 0.5))
        weight_scale *= 1 if is_last else 2 ** max(excess - shift, 0)
        weights = _round_weights(layer.weights / weight_scale, windows, weight_limit)
        biases = expected_means / (scale * weight_scale) - windows.mean(axis=0) @ weights.T
        if is_last:
            shift = max(_build_fixed_layer(layer, weights, biases, 0, 0).compute_max_sum(limit).bit_length() - 22, 0)
        network.layers.append(_build_fixed_layer(layer, weights, biases, shift, _SCORE_LIMIT if is_last else limit))
        integer_values, scale = network.layers[-1](integer_values), scale * weight_scale * 2**shift
    return replace(network, score_scale=float(scale))


def quantize_to_paper_formats(layers: list[Layer], radii: np.ndarray) -> FixedPointNetwork:
    """Use the paper's 16-bit fixed-point formats. A layer whose values would overflow is scaled down first."""
    limit, fixed_layers, input_bits, input_gain = 2**15 - 1, [], _PAPER_INPUT_BITS, 1.0
    values = radii = _subsample_radii(radii)
    for layer in _equalize_channels(layers, radii):
        fraction_bits, values = _PAPER_CONVOLUTION_BITS if len(layer.taps) > 1 else _PAPER_DENSE_BITS, layer(values)
        max_magnitude = max(2 * np.abs(values).max(), np.abs(layer.weights).max() / input_gain, 1e-9)
        output_gain = min(limit / 2**fraction_bits / max_magnitude, 1)
        weights = np.rint(layer.weights * output_gain / input_gain * 2**fraction_bits).astype(np.int64)
        fixed_layers.append(
            _build_fixed_layer(
                layer, weights, layer.biases * output_gain * 2.0 ** (input_bits + fraction_bits), input_bits, limit
            )
        )
        input_bits, input_gain = fraction_bits, output_gain
    return FixedPointNetwork(
        fixed_layers, _PAPER_INPUT_BITS, 2**_PAPER_INPUT_BITS, float(2.0**-input_bits / input_gain)
    )
