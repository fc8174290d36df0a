"""What both interpreters stand on: the protocol of `spawn`, the launch tree, the clock and faults."""
