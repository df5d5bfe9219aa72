"""Translation quality and posterior collapse."""
