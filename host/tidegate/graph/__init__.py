"""From ONNX to steps on the host and on the device. :mod:`.partition` has the stages in order."""
