"""What a race means: values computed from step summaries, without I/O. docs/method.md is the method."""
