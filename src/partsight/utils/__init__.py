"""Thread pool, progress reporting, subsampling and name validation."""
