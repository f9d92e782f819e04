"""The regression gate: two runs of one plan, from before and after a change."""
