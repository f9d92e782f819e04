"""Why an entrant did as it did, and what to change. `diagnose` lists the rules."""
