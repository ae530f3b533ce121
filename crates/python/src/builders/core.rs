//! Inputs, shapes, names and whole graphs.

use dimwise::{
    Axes, Axis, AxisRef, DType, Dim, Graph, Index, Labels, NewName, Operand, Optimize, Tensor, Type,
};

super::builders! {
    tensor(name: String, axes: Axes, dtype: DType, indexes: Option<Dim>) => dimwise::input(&name, Type { dtype, axes, indexes });
    asarray(x: Operand, dtype: Option<DType>) => dtype.map_or_else(|| x.to_tensor(), |dtype| x.to_dtype(dtype));
    astype(x: Tensor, dtype: DType) => x.astype(dtype);
    check(x: Tensor, holds: Tensor, message: String) => x.check(&holds, &message);
    full(axes: Axes, value: Operand, dtype: Option<DType>) => dimwise::full(axes, &value, dtype.unwrap_or(value.dtype()));
    arange(start: Operand, stop: Operand, step: Operand) => dimwise::arange(start, stop, step);

    transpose(x: Tensor, order: Option<Vec<AxisRef>>) => order.map_or_else(|| x.t(), |order| x.transpose(order));
    reshape(x: Tensor, axes: Axes) => x.reshape(axes);
    broadcast_to(x: Tensor, axes: Axes) => x.broadcast_to(axes);
    concatenate(pieces: Vec<Tensor>, axis: AxisRef) => dimwise::concatenate(&pieces, axis);

    specify_shape(x: Tensor, shape: Vec<Option<Axis>>) => x.specify_shape(&shape);
    rename(x: Tensor, names: Vec<(AxisRef, NewName)>) => x.rename(&names);
    isel(x: Tensor, indexers: Vec<(AxisRef, Index)>) => x.isel(&indexers);
    sel(x: Tensor, indexers: Vec<(AxisRef, Labels)>) => x.sel(&indexers);


    rewrite(outputs: Vec<Tensor>, optimize: Optimize) => dimwise::rewrite(&outputs, optimize);
    replace(outputs: Vec<Tensor>, pairs: Vec<(Tensor, Operand)>, strict: bool) =>
        if strict { Graph::new(&outputs).replace(&pairs) } else { Graph::new(&outputs).replace_present(&pairs) };
}
