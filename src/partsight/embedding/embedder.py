"""Embeds instances as vectors whose dot product measures their similarity."""

import math
import os
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from partsight.embedding.crops import extract_aligned_crops
from partsight.geometry.pyramid import ImagePyramid
from partsight.geometry.shape import Shape
from partsight.runtime.network import OnnxNetwork

LEARNED_EMBEDDING_SIZE = 256  # a color histogram follows them
EMBEDDING_SIZE = 320
_BATCH_SIZE = 8
_MAX_THREADS = 4  # one thread cuts crops about as fast as three embed them


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True) + np.float32(1e-12)))


def extract_learned_embedding(embeddings: np.ndarray) -> np.ndarray:
    """Unit vectors without the color histogram, in which any two steel parts are alike."""
    return normalize_vectors(embeddings[..., :LEARNED_EMBEDDING_SIZE])


def compute_cosine_similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each of `first` to each of `second`, in the learned part of the embedding."""
    return extract_learned_embedding(first) @ extract_learned_embedding(second).T


class Embedder:
    """Crops are too small to share one among threads, so workers take whole batches while the next is being cut."""

    def __init__(self, network: OnnxNetwork, threads: int = 0) -> None:
        """`network` should have one thread. With `threads` at 0, there is one for each core."""
        self.network = network
        self._worker_count = min(threads or os.cpu_count() or 1, _MAX_THREADS) - 1
        self._pool = ThreadPoolExecutor(max(self._worker_count, 1))

    def embed_crops(self, crops: np.ndarray) -> np.ndarray:
        """From (N, CROP_HEIGHT, CROP_WIDTH, 4) bytes to (N, EMBEDDING_SIZE) unit vectors."""
        return normalize_vectors(self.network(crops)[0])

    def embed_shapes(self, image: ImagePyramid, shapes: Sequence[Shape], *, average_flips: bool = False) -> np.ndarray:
        """Returns (N, EMBEDDING_SIZE) unit vectors. `average_flips` makes them steadier, at four times the work."""
        embeddings = np.empty((len(shapes), EMBEDDING_SIZE), np.float32)

        def embed_batch(start: int, crops: np.ndarray) -> None:
            pixels = crops.view(np.uint32)  # which flip six times faster than their bytes
            views = [pixels, pixels[:, ::-1], pixels[:, :, ::-1], pixels[:, ::-1, ::-1]] if average_flips else [pixels]
            outputs = self.network(np.concatenate(views).view(np.uint8))[0]
            embeddings[start : start + len(crops)] = outputs.reshape(len(views), len(crops), -1).sum(axis=0)

        batch_count = max(math.ceil(len(shapes) / _BATCH_SIZE), min(self._worker_count + 1, len(shapes) // 2), 1)
        batch_size = math.ceil(len(shapes) / batch_count) or 1
        pending: list[Future[None]] = []
        for start in range(0, len(shapes), batch_size):
            crops = extract_aligned_crops(image, shapes[start : start + batch_size])
            pending_count = sum(not job.done() for job in pending[-2 * _MAX_THREADS :])
            if start + batch_size < len(shapes) and pending_count < 2 * self._worker_count:
                pending.append(self._pool.submit(embed_batch, start, crops))
            else:
                embed_batch(start, crops)
        for job in pending:
            job.result()
        return normalize_vectors(embeddings)
