"""The options that every ONNX Runtime session shares."""

import onnxruntime

from figureground.concurrency import get_call_thread_count


def create_session_options() -> onnxruntime.SessionOptions:
    """Return options with the calling thread's share of the compute threads, and without telemetry or warnings."""
    onnxruntime.disable_telemetry_events()  # In case it was imported before ORT_DISABLE_TELEMETRY was set.
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = get_call_thread_count()
    # Decoding, flow and encoding run concurrently with the network, and a spinning thread would occupy their core.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options
