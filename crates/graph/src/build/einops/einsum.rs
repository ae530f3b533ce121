//! Sums of products, two operands at a time.

use dimwise_scalar::Reduction;
use dimwise_shape::Axis;

use super::{Group, Operation, Plan, Worded, apart};
use crate::build::operand::promote_all;
use crate::signature::check_labels;
use crate::{AxisSet, Result, Tensor, operation};

/// The sum of products that a pattern such as `"batch i, i (j k) -> batch j k"` describes.
///
/// A word that stands twice in one operand takes a diagonal. The operands are multiplied in a cheap
/// order, in the dtype that they promote to.
#[track_caller]
pub fn einsum(operands: &[Tensor], pattern: &str, lengths: &[(&str, Axis)]) -> Result<Tensor> {
    einsum_as(Operation::Einsum, operands, pattern, lengths)
}

/// [`einsum`] with the pattern in either form: [`Operation::Subscripts`] is NumPy's `"ij,jk"`.
#[track_caller]
pub fn einsum_as(
    form: Operation,
    operands: &[Tensor],
    pattern: &str,
    lengths: &[(&str, Axis)],
) -> Result<Tensor> {
    operation("einsum", || {
        let shapes: Vec<_> = operands.iter().map(Tensor::axes).collect();
        let plan = Plan::new(form, pattern, &shapes, lengths)?;
        check_labels(&operands.iter().collect::<Vec<_>>(), operands.iter().flat_map(Tensor::axes))?;
        let dtype = promote_all(operands.iter().map(Tensor::dtype));
        let mut tensors = Vec::new();
        for (at, operand) in operands.iter().enumerate() {
            let operand = Worded::operand(&operand.by_position().astype(dtype)?, &plan, at);
            tensors.push(Some(operand.fold_to(&plan, &plan.shared_words(at), add_up)?));
        }
        let once = "an order of contractions uses each tensor once";
        for step in plan.contractions() {
            let [a, b] = step.operands.map(|at| tensors[at].take().expect(once));
            tensors.push(Some(contract(&plan, a, b, &step.words)?));
        }
        let result = tensors.pop().flatten().expect(once).finish(&plan)?;
        Ok(result.with_by_name(operands.iter().any(Tensor::is_by_name)))
    })
}

fn add_up(x: &Tensor, axes: std::ops::Range<usize>) -> Result<Tensor> {
    x.reduce(Reduction::Sum, axes.collect::<AxisSet>(), x.dtype())
}

/// The product of two tensors, summed over the words that they share and that are not `kept`.
fn contract(plan: &Plan, a: Worded, b: Worded, kept: &[usize]) -> Result<Worded> {
    let has = |x: &Worded, word: usize| x.words().any(|own| own == word);
    // The product's axes are best in the order of the result's, or else of the pattern's.
    let mut words = plan.output.iter().chain(plan.inputs.iter().flatten()).flatten();
    let is_swapped =
        words.find(|&&word| has(&a, word) != has(&b, word)).is_some_and(|&word| has(&b, word));
    let (a, b) = if is_swapped { (b, a) } else { (a, b) };
    let select = |x: &Worded, wanted: &dyn Fn(usize) -> bool| {
        x.words().filter(|&word| wanted(word)).fold(Group::new(), |mut group, word| {
            if !group.contains(&word) {
                group.push(word);
            }
            group
        })
    };
    let batch = select(&a, &|word| has(&b, word) && kept.contains(&word));
    let inner = select(&a, &|word| !kept.contains(&word));
    let rows = select(&a, &|word| !has(&b, word));
    let columns = select(&b, &|word| !has(&a, word));

    if inner.is_empty() || (rows.is_empty() && columns.is_empty()) {
        // No element is used twice in a sum, so a fused loop does it without a matrix's copies.
        let words = [batch, rows, columns, inner].concat();
        let [a, b] = [a, b].map(|x| {
            let own = |&word: &usize| Group::from_elem(word, usize::from(has(&x, word)));
            let groups: Vec<Group> = words.iter().map(own).collect();
            x.regroup(plan, &groups)
        });
        let product = Worded::new(a?.multiply(&b?)?, apart(&words));
        return product.fold_to(plan, &words[..kept.len()], add_up);
    }
    let stack = |first: &Group, second: &Group| {
        [apart(&batch), vec![first.clone(), second.clone()]].concat()
    };
    let (a, b) =
        (a.regroup(plan, &stack(&rows, &inner))?, b.regroup(plan, &stack(&inner, &columns))?);
    Ok(Worded::new(a.matmul(&b)?, stack(&rows, &columns)))
}
