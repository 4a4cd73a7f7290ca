"""From ONNX to steps on the host and on the device."""
