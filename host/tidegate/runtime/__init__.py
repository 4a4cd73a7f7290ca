"""Programs and streams: inputs, state, and the driver that takes them to a device."""
