"""The systolic array, which turns a stream of operands into sums of products."""
