"""Limits BLAS to one thread during inference and enrollment.

The matrices are small, and idle BLAS threads spin on the cores that ONNX Runtime needs.
"""

import numpy  # noqa: F401  (loads the BLAS library that the controller looks for)
from threadpoolctl import ThreadpoolController

from partsight.utils.parallel import SharedSetting

_controller = ThreadpoolController().select(user_api="blas")
limit_blas_threads = SharedSetting(lambda: _controller.limit(limits=1))
