"""Pick-and-place sorting: detect the parts, move one to the bin of its class, and repeat."""
