"""GPU libraries: what their calls do to the device, and where their values live."""
