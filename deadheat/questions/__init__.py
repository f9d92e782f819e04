"""Makes the questions of the accuracy pass: from a seed, a file or a workload."""
