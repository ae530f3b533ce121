//! Linear algebra.

use dimwise::{Tensor, Triangle};

fn triangle(lower: bool) -> Triangle {
    if lower { Triangle::Lower } else { Triangle::Upper }
}

super::builders! {
    matmul(a: Tensor, b: Tensor) => a.matmul(&b);
    cholesky(a: Tensor, upper: bool) =>
        if upper { a.matrix_transpose()?.cholesky()?.matrix_transpose() } else { a.cholesky() };
    solve(a: Tensor, b: Tensor) => a.solve(&b);
    solve_triangular(a: Tensor, b: Tensor, transposed: bool, lower: bool, unit: bool) =>
        if transposed { a.matrix_transpose()? } else { a }.solve_triangular(&b, triangle(lower != transposed), unit);
    cho_solve(factor: Tensor, b: Tensor, lower: bool) => factor.cho_solve(&b, triangle(lower));
    inv(a: Tensor) => a.inv();
    det(a: Tensor) => a.det();
    slogdet(a: Tensor) => a.slogdet().map(Vec::from);
}
