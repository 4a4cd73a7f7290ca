"""Run the recurrent layers of a PyTorch module on a device."""

from tidegate_hdl.extras import extra

with extra("torch"):
    from tidegate.torch.modules import accelerate

__all__ = ["accelerate"]
