"""The parts of `exit-code-only`: where launches are judged, and how to say what is wrong."""
