"""The one SVI loop and the run folder."""
