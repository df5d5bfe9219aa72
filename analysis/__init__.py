"""Looking at what a fitted system has learned."""
