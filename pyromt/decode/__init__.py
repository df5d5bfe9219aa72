"""Beam search and sampling, over any decoder that offers a Stepper."""
