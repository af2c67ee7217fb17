//! Backend fixtures, the matrix, benchmarks and repository checks.

fn main() {}
