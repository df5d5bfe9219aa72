"""Reading text, vocabularies, batching and the demo corpus."""
