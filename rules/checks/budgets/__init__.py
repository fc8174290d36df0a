"""Rules about time: the caps on work, and the limits over them."""
