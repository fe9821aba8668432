"""Opening an ONNX graph."""

from typing import Any

from beamsight.support.errors import BeamsightError, one_line


def onnx_session(graph: bytes, where: str) -> Any:
    """A session of ONNX Runtime. A failure is one line that begins with `where`."""
    import onnxruntime  # Slow to import, and not every model has a network.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # One frame is too small to share between threads.
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise BeamsightError(f"{where}: {one_line(error)}") from error
