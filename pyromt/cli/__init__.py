"""Arguments in, library call, text out."""
