//! A value for a view of a draw, laid out as a plain draw from the view's own law would be.

use dimwise_scalar::DType;
use dimwise_shape::{Axes, Axis, Requirements, Size, trusting_names};
use rustc_hash::FxHashSet;

use super::Family;
use super::multivariate::appended;
use super::picks::Picks;
use super::view::{BATCH, View, support_role};
use crate::build::{Operand, fit_into};
use crate::contract::distinct_demands;
use crate::signature::broadcast_batches;
use crate::tensor::{Demand, Inputs};
use crate::{Coordinate, Error, Graph, Result, Selection, Tensor, Type};

const REPEATS: &str = "repeated indices take one entry twice, and such copies have no density";
const SPLIT: &str = "repeated indices take a batch element twice; to use entries that differ from \
                     element to element, pass the whole draw with observed=";
const NOT_PRINCIPAL: &str = "only a principal block, with the same rows as columns, has a law in \
                             closed form";

/// A family with its parameters, and a value: batch axes first, then the support.
pub(super) struct Evidence {
    pub family: Family,
    pub parameters: Vec<Tensor>,
    pub value: Tensor,
    /// It has the support axes of `value`, and broadcasts along the batch.
    pub observed: Option<Tensor>,
    pub batch: Axes,
    /// The key of the draw.
    pub key: Tensor,
    layout: Layout,
}

/// The way back to the axes of the view.
struct Layout {
    /// The axes of the view, broadcast with those of the value.
    axes: Axes,
    /// The same before a final reshape that merged a support axis with another.
    unmerged: Option<Axes>,
    /// The axes that make up each batch axis and each support axis.
    groups: Vec<Vec<usize>>,
    demands: Vec<Demand>,
    by_name: bool,
}

impl Evidence {
    pub fn new(
        draw: &Tensor,
        value: &Tensor,
        observed: Option<&Tensor>,
        given: &[(Tensor, Operand)],
    ) -> Result<Evidence> {
        if let Some(mask) = observed.filter(|mask| mask.dtype() != DType::Bool) {
            return Err(Error::dtype(format!("observed must be boolean, not {}", mask.dtype())));
        }
        let mut operands: Inputs = [fixed(draw, given)?, value.clone()].into_iter().collect();
        operands.extend(observed.cloned());
        let (by_name, mut needs) = (operands.iter().any(Tensor::is_by_name), Default::default());
        let axes = broadcast_batches(&mut operands, &[], &mut needs)?;
        let mut view = View::of(&operands[0])?;
        let demands = distinct_demands(view.layers.iter().chain([&view.draw]));
        let lead = axes.len() - view.tensor().rank();
        let stretch = |x: &Tensor| Selection::stretching(x.axes(), axes.clone());
        let mut value = stretch(&operands[1]).apply_requiring(&operands[1].by_position(), needs)?;
        let observed = operands.get(2).map(|mask| mask.by_position().at_least_rank(axes.len()));
        let mut observed = observed.transpose()?;

        trusting_names(|| {
            let mut unmerged = None;
            if view.unmerge() {
                let own: Axes = axes[..lead].iter().chain(view.tensor().axes()).cloned().collect();
                let split = |x: &Tensor| x.broadcast_to(axes.clone())?.reshape(own.clone());
                (value, observed) = (split(&value)?, observed.as_ref().map(split).transpose()?);
                unmerged = Some(own);
            }
            let layout = Layout { axes, unmerged, groups: Vec::new(), demands, by_name };
            Evidence::laid_out(&view, lead, &value, observed.as_ref(), layout)
        })
    }

    /// `value` and `observed` have `lead` more axes than the view.
    fn laid_out(
        view: &View,
        lead: usize,
        value: &Tensor,
        observed: Option<&Tensor>,
        mut layout: Layout,
    ) -> Result<Evidence> {
        let (selection, repeats_nothing) = view.selection()?;
        let order = std::iter::repeat_n(None, lead).chain((0..selection.axes.len()).map(Some));
        let selection = selection.arranged(&order.collect::<Vec<_>>())?;
        let roles = [vec![0; lead], view.roles()].concat();
        if roles.contains(&(support_role(0) | support_role(1))) {
            return Err(Error::value(
                "these entries of the matrix are no rectangle of rows and columns, so their law \
                 is not of its family",
            ));
        }
        let having =
            |is: &dyn Fn(u8) -> bool| (0..roles.len()).filter(|&at| is(roles[at])).collect();
        let batch: Vec<usize> = having(&|role| role == 0 || role & BATCH != 0);
        let supports: Vec<Vec<usize>> = (0..view.family.0.support_rank)
            .map(|number| having(&|role| role == support_role(number)))
            .collect();
        let batch_groups: Vec<_> = batch.iter().map(|&at| vec![at]).collect();
        layout.groups = [&batch_groups[..], &supports].concat();

        // The support of the view never stretches, and whatever goes with it does.
        let (mut needs, full) = (Requirements::default(), value.axes());
        for &at in supports.iter().flatten() {
            selection.axes[at].pair(&full[at], &mut needs)?;
        }
        let filled = |x: &Tensor, along: &[usize]| {
            let mut axes = x.ty().axes.clone();
            along.iter().for_each(|&at| axes[at] = full[at].clone());
            x.broadcast_to(axes)
        };
        let observed = observed.map(|x| filled(x, &supports.concat())?.grouped(&layout.groups));

        let lengths = view.draw.ty().sizes().enumerate();
        let picks = lengths.map(|(at, length)| Picks::of(&selection, at, length));
        let picks = picks.collect::<Result<Vec<_>>>()?;
        refuse_known_repeats(&selection, &picks)?;
        let (batch_picks, support_picks) = picks.split_at(view.batch_rank());
        let mut kept = Vec::new();
        for (picks, group) in support_picks.iter().zip(&supports) {
            let groups = [&batch_groups[..], std::slice::from_ref(group)].concat();
            kept.push(filled(&picks.positions, group)?.grouped(&groups)?);
        }

        let coordinates = selection.map.coordinates[..view.batch_rank()].iter().cloned();
        let part = selection.restricted(coordinates);
        let part = part.arranged(&batch.iter().copied().map(Some).collect::<Vec<_>>())?;
        let mut checks = Vec::new();
        if !repeats_nothing || roles.iter().any(|role| role.count_ones() > 1) {
            if !part.repeats_nothing() {
                let message = if supports.is_empty() { REPEATS } else { SPLIT };
                checks.push((distinct_elements(view, batch_picks, &part, &batch_groups)?, message));
            }
            for kept in kept.iter().filter(|kept| !kept.repeats_nothing()) {
                checks.push((kept.are_distinct()?.all(..)?, REPEATS));
            }
        }

        let operands = view.draw.inputs()[2..].iter().zip(view.family.0.parameters);
        let whole = &view.draw.axes()[..view.batch_rank()];
        let parameters = operands.map(|(x, declared)| take_batch(x, declared.rank, &part, whole));
        let mut evidence = Evidence {
            family: view.family,
            parameters: parameters.collect::<Result<_>>()?,
            value: value.grouped(&layout.groups)?,
            observed: observed.transpose()?,
            batch: batch.iter().map(|&at| full[at].clone()).collect(),
            key: view.draw.inputs()[0].clone(),
            layout,
        };
        let indices = selection.indices.iter().map(|index| ("an index", index));
        let named = view.family.parameter_names().zip(&view.draw.inputs()[2..]);
        named.chain(indices).try_for_each(|(name, x)| require_given(name, x))?;
        if !support_picks.iter().all(|picks| picks.is_whole) {
            checks.extend(evidence.marginalize(support_picks, kept, &mut needs)?);
        }
        for (holds, message) in checks {
            evidence.value = evidence.value.check(&holds, message)?;
        }
        evidence.value = evidence.value.with_axes(evidence.value.ty().axes.clone(), needs)?;
        Ok(evidence)
    }

    /// Moves to the law of the positions `kept` along each support axis. Gives what to check.
    fn marginalize(
        &mut self,
        picks: &[Picks],
        mut kept: Vec<Tensor>,
        needs: &mut Requirements,
    ) -> Result<Option<(Tensor, &'static str)>> {
        let marginal = self.family.marginal().map_err(Error::value)?;
        let mut check = None;
        if marginal.is_principal
            && let ([rows, columns], Some(others)) = (picks, kept.pop())
        {
            if matches!((&rows.known, &columns.known), (Some(a), Some(b)) if a != b) {
                return Err(Error::value(NOT_PRINCIPAL));
            }
            needs.equal(&kept[0].length(-1)?, &others.length(-1)?, || NOT_PRINCIPAL.into())?;
            check = Some((kept[0].equal(others)?.all(..)?, NOT_PRINCIPAL));
        }
        (self.family, self.parameters) = (marginal.rule)(&self.parameters, &kept)?;
        if marginal.adds_rest {
            let all = || {
                Operand::from(true)
                    .to_tensor()?
                    .broadcast_to(kept[0].axes()[kept[0].rank() - 1..].into())
            };
            let observed = self.observed.take().map_or_else(all, Ok)?;
            self.observed = Some(appended(&observed, false)?);
            self.value = appended(&self.value, 0)?;
        }
        Ok(check)
    }

    /// `x`, which has one element for each batch element, as the user is to get it.
    pub fn for_each_element(&self, x: &Tensor) -> Result<Tensor> {
        self.layout.finish(x, &self.batch)
    }

    /// `x`, which is laid out as the value is, under the axes of the view.
    pub fn as_viewed(&self, x: &Tensor) -> Result<Tensor> {
        let Layout { axes, unmerged, groups, .. } = &self.layout;
        let x = x.broadcast_to(self.value.ty().axes.clone())?;
        let x = x.ungrouped(groups, unmerged.as_ref().unwrap_or(axes).clone())?;
        self.layout.finish(&if unmerged.is_some() { x.reshape(axes.clone())? } else { x }, axes)
    }
}

impl Layout {
    fn finish(&self, x: &Tensor, axes: &[Axis]) -> Result<Tensor> {
        let mut needs = Requirements::default();
        fit_into(x.axes(), axes.into(), &mut needs)?;
        let x = Selection::stretching(x.axes(), axes.into()).apply_requiring(x, needs)?;
        Ok(x.restated(Type::new(x.dtype(), axes), &self.demands).with_by_name(self.by_name))
    }
}

/// `draw`, with values in place of the draws that are given.
fn fixed(draw: &Tensor, given: &[(Tensor, Operand)]) -> Result<Tensor> {
    if given.is_empty() {
        return Ok(draw.clone());
    }
    let conform = |(old, new): &(Tensor, Operand)| {
        let is_exact = old.dtype().is_float() || !new.dtype().is_float();
        let new = if is_exact { new.to_dtype(old.dtype())? } else { new.to_tensor()? };
        Ok((old.clone(), new.broadcast_to(old.ty().axes.clone())?.into()))
    };
    let pairs = given.iter().map(conform).collect::<Result<Vec<_>>>()?;
    Ok(Graph::new(std::slice::from_ref(draw)).replace_present(&pairs)?.remove(0))
}

fn require_given(name: &str, operand: &Tensor) -> Result<()> {
    let mut node = operand;
    while !matches!(node.op(), crate::ops::Op::Draw(_))
        && let Some(source) = node.inputs().iter().find(|input| input.is_random())
    {
        node = source;
    }
    if node.is_random() {
        let site = node.site();
        return Err(Error::value(format!(
            "{name} depends on the draw {site}, which cannot be integrated out; pass its value in \
             given="
        )));
    }
    Ok(())
}

/// Fails if it is certain that the selection takes an element twice.
fn refuse_known_repeats(selection: &Selection, picks: &[Picks]) -> Result<()> {
    let mut idle = selection.moving_axes().others(selection.axes.len());
    let is_stretched = idle.any(|at| selection.axes[at].size().as_int() > Some(1));
    let repeats = |own: &Picks| {
        let together = picks.iter().filter(|p| p.moving.iter().any(|at| own.moving.contains(at)));
        let lists = together.map(|p| p.known.as_ref().filter(|_| p.moving == own.moving));
        let lists: Vec<_> = lists.collect::<Option<_>>()?;
        let mut seen = FxHashSet::default();
        let entry = |at: usize| lists.iter().map(|list| list[at]).collect::<Vec<_>>();
        Some(!(0..lists.first()?.len()).all(|at| seen.insert(entry(at))))
    };
    if is_stretched || picks.iter().any(|own| !own.is_distinct && repeats(own) == Some(true)) {
        return Err(Error::value(REPEATS));
    }
    Ok(())
}

/// Whether the batch elements that `part` takes are distinct, as a scalar.
fn distinct_elements(
    view: &View,
    picks: &[Picks],
    part: &Selection,
    groups: &[Vec<usize>],
) -> Result<Tensor> {
    let mut flat = Operand::from(Size::ZERO).to_tensor()?;
    for (picks, length) in picks.iter().zip(view.draw.ty().sizes()) {
        flat = flat.multiply(length)?.add(picks.positions.grouped(groups)?)?;
    }
    flat.broadcast_to(part.axes.clone())?.ravel()?.are_distinct()
}

/// What `part`, a selection from the axes `batch`, takes from a parameter with `rank` core axes.
fn take_batch(parameter: &Tensor, rank: usize, part: &Selection, batch: &[Axis]) -> Result<Tensor> {
    let (own, cores) = parameter.axes().split_at(parameter.rank() - rank);
    let taken = part.for_operand(batch, own);
    if taken.keeps(own) {
        return Ok(parameter.clone());
    }
    let count = taken.axes.len();
    let order: Vec<_> = (0..count).map(Some).chain(cores.iter().map(|_| None)).collect();
    let mut selection = taken.arranged(&order)?;
    selection.axes[count..].clone_from_slice(cores);
    selection.map.coordinates.extend((count..count + rank).map(Coordinate::along));
    selection.apply(parameter)
}
