//! Linear algebra.

use dimwise::{Along, AxisRef, DType, Error, Norm, Size, Tensor, Triangle};
use pyo3::prelude::*;

use crate::convert::Argument;
use crate::error::Outcome;

impl Argument for Norm {
    fn convert(object: &Bound<PyAny>) -> Outcome<Norm> {
        match object.extract::<String>().as_deref() {
            Ok("fro" | "f") => Ok(Norm::Frobenius),
            Ok("nuc") => Ok(Norm::Nuclear),
            Ok(other) => {
                Err(Error::value(format!("ord is a number, \"fro\" or \"nuc\", not {other:?}"))
                    .into())
            }
            Err(_) => Ok(Norm::Order(object.extract()?)),
        }
    }
}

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
    pinv(a: Tensor, rcond: f64) => a.pinv(rcond);
    matrix_power(a: Tensor, n: i64) => a.matrix_power(n);
    expm(a: Tensor) => a.expm();
    lu_factor(a: Tensor) => a.lu_factor().map(Vec::from);
    det(a: Tensor) => a.det();
    slogdet(a: Tensor) => a.slogdet().map(Vec::from);

    eigh(a: Tensor, lower: bool) => a.eigh(triangle(lower)).map(Vec::from);
    eigvalsh(a: Tensor, lower: bool) => a.eigvalsh(triangle(lower));
    qr(a: Tensor, full: bool) => a.qr(full).map(Vec::from);
    qr_triangle(a: Tensor) => a.qr_triangle();
    svd(a: Tensor, full: bool) => a.svd(full).map(Vec::from);
    symmetric_from_lower(a: Tensor) => a.symmetric_from_lower();
    svdvals(a: Tensor) => a.svdvals();

    kron(a: Tensor, b: Tensor) => a.kron(&b);
    matrix_kron(a: Tensor, b: Tensor) => a.matrix_kron(&b);
    trace(x: Tensor, offset: Size, rows: AxisRef, columns: AxisRef, dtype: Option<DType>) => x.trace(offset, rows, columns, dtype);
    norm(x: Tensor, norm: Option<Norm>, along: Along) => x.norm(norm, along);
    vector_norm(x: Tensor, order: f64, along: Along) => x.vector_norm(order, along);
    matrix_norm(x: Tensor, norm: Option<Norm>, keepdims: bool) => x.matrix_norm(norm.unwrap_or(Norm::Frobenius), keepdims);
}
