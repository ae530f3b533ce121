//! Derivatives and maps over lanes.

use dimwise::{Graph, Operand, Tensor, derive};

super::builders! {
    stop_gradient(x: Tensor) => x.stop_gradient();
    grad(variables: Vec<Tensor>, cost: Tensor) => derive::grad(&cost, &variables);
    vjp(variables: Vec<Tensor>, outputs: Vec<Tensor>, cotangents: Vec<Operand>) => derive::vjp(&outputs, &variables, &cotangents);
    jvp(outputs: Vec<Tensor>, variables: Vec<Tensor>, tangents: Vec<Operand>) => derive::jvp(&outputs, &variables, &tangents);
    jacobian(variables: Vec<Tensor>, output: Tensor) =>
        variables.iter().map(|variable| derive::jacobian(&output, variable)).collect::<Result<Vec<_>, _>>();
    hessian(variables: Vec<Tensor>, cost: Tensor) =>
        variables.iter().map(|variable| derive::hessian(&cost, variable)).collect::<Result<Vec<_>, _>>();
    vmap(outputs: Vec<Tensor>, pairs: Vec<(Tensor, Tensor)>, shared: Vec<Tensor>) => Graph::new(&outputs).vmap(&pairs, &shared);
}
