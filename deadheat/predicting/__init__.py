"""`deadheat predict`: from a question about other traffic to each entrant's estimate."""
