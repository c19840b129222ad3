"""Creates the optical flow estimator that a configuration names."""

from figureground.extras import require_extra
from figureground.motion.flow import FlowEstimator, estimate_dis_flow


def create_flow_estimator(name: str, device: str = "cpu") -> FlowEstimator:
    """Return the estimator "dis", which runs on the CPU, or "raft", which runs in PyTorch on `device`."""
    if name == "dis":
        return estimate_dis_flow
    with require_extra("gpu", f"a checkpoint with flow {name!r}"):
        from figureground.networks.raft import RaftFlowEstimator

    return RaftFlowEstimator(device)
