"""What every system offers, and how one is found."""
