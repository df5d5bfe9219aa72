"""The zoo: one system a file."""
