"""Inference networks and programs, one family a file."""
