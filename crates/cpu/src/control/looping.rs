//! Scans and `while` loops, as machine code or with one run of the body's plan for each step.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::Arc;

use dimwise_graph::ops::{Scan, Steps};
use dimwise_graph::{Bindings, Result};

use super::{Compiled, Invocation, region_of};
use crate::context::{Context, WORK_BETWEEN_POLLS};
use crate::memory::{Memory, Region};
use crate::native::{Code, Cursor, Flag, Interface, Role, Versions};
use crate::place::Place;

/// Runs a loop. Its carries live where their last values belong, and start there too.
pub(crate) struct Looping {
    step: Invocation,
    code: Option<Arc<Versions>>,
    /// `None` for a `while` loop.
    length: Option<usize>,
    reverse: bool,
    carries: usize,
    /// The whole of each sequence.
    sequences: Vec<Place>,
    /// Where each other output and then each history is stacked, if it is used.
    stacks: Vec<Option<Place>>,
    /// The current element of each sequence that is a range of positions, and so is not in memory.
    numbers: Box<[Cell<i64>]>,
    /// One of each for each parameter and then each stack of the machine code.
    tracks: Vec<Track>,
    cursors: RefCell<Vec<Cursor>>,
}

/// A region, the byte in it at the first step, and the bytes that it moves at each.
type Track = (Option<usize>, isize, isize);

/// The first axis of a place: its stride, and how far below its first position its lowest is.
fn first_axis(place: &Place) -> (isize, isize) {
    let stride = if place.count() == 0 { 0 } else { place.strides[0] };
    (stride, (stride * (place.shape[0].max(1) - 1) as isize).min(0))
}

impl Looping {
    /// The carries among `operands` are contiguous. A sequence that is not in memory has one axis.
    pub fn new(
        scan: &Scan,
        compiled: &Arc<Compiled>,
        bindings: &Bindings,
        mut operands: Vec<Place>,
        stacks: Vec<Option<Place>>,
    ) -> Result<Looping> {
        let sequences = operands[scan.carries..][..scan.sequences].to_vec();
        for place in &mut operands[scan.carries..][..scan.sequences] {
            // The layout is that of the slice that is lowest in memory, and each step cuts its region.
            place.offset =
                if place.region.is_some() { place.offset + first_axis(place).1 } else { 0 };
            place.region.get_or_insert_default();
            place.shape.remove(0);
            place.strides.remove(0);
        }
        let length = scan.length().map(|length| bindings.eval(length)).transpose()?;
        let mut looping = Looping {
            step: Invocation::new(compiled, bindings, operands),
            code: None,
            length: length.map(|length| length.max(0) as usize),
            reverse: matches!(scan.steps, Steps::Along { reverse: true, .. }),
            carries: scan.carries,
            numbers: sequences.iter().map(|_| Cell::new(0)).collect(),
            sequences,
            stacks,
            tracks: Vec::new(),
            cursors: RefCell::default(),
        };
        if let Some(cache) = &compiled.native
            && length != Some(0)
            && looping.step.check(bindings).is_ok()
        {
            looping.tracks = looping.find_tracks();
            looping.cursors.get_mut().resize_with(looping.tracks.len(), Cursor::default);
            looping.code =
                cache.get(&compiled.body, looping.interface(), bindings, compiled.schedule.level);
        }
        Ok(looping)
    }

    fn interface(&self) -> Interface {
        let parameters = self.step.layouts.iter().enumerate().map(|(at, place)| {
            let role = match at.checked_sub(self.carries).map(|at| self.sequences.get(at)) {
                None => Role::Carry,
                Some(Some(Place { region: None, .. })) => Role::Number,
                Some(Some(_)) => Role::Slice,
                Some(None) => Role::Invariant,
            };
            (role, place.shape.clone(), place.strides.clone())
        });
        let is_stacked = self.stacks.iter().map(Option::is_some).collect();
        Interface { parameters: parameters.collect(), is_stacked, is_while: self.length.is_none() }
    }

    /// A guess at the time, or `None` if there is no telling.
    pub fn work(&self) -> Option<usize> {
        match (self.length?, &self.code) {
            (0, _) => Some(0),
            (length, Some(code)) => Some(length.saturating_mul(code.general.work)),
            (length, None) => Some(length.saturating_mul(self.step.work()?)),
        }
    }

    pub fn run(&self, context: &Context, memory: &mut Memory) -> Result<()> {
        let outcome = self.run_all(context, memory);
        self.step.trim();
        outcome
    }

    fn run_all(&self, context: &Context, memory: &Memory) -> Result<()> {
        let length = self.length.unwrap_or(usize::MAX);
        let Some(Versions { general, settled }) = self.code.as_deref() else {
            return self.run_plan(0..length, context, memory);
        };
        let mut done = 0;
        while done < length && self.continues(memory) {
            let (code, most) = match settled {
                Some((flags, code)) if flags.iter().all(|flag| self.is_set(*flag, memory)) => {
                    (code, length)
                }
                // The flags are looked at less and less often, in case they never settle.
                Some(_) => (general, done.max(1)),
                None => (general, length),
            };
            let count = (length - done).min(most);
            let count = if count > 1 { count.min(WORK_BETWEEN_POLLS / code.work) } else { count };
            match self.run_code(code, done, count, memory) {
                Some(taken) => context.spend(taken * code.work)?,
                // The carries are as they were. The plan finds the fault again, and can explain it.
                None => self.run_plan(done..done + count, context, memory)?,
            }
            done += count;
        }
        Ok(())
    }

    fn continues(&self, memory: &Memory) -> bool {
        self.length.is_some() || self.is_set(Flag { carry: 0, element: 0 }, memory)
    }

    fn is_set(&self, Flag { carry, element }: Flag, memory: &Memory) -> bool {
        // SAFETY: the regions of `memory` are alive, and nothing else runs.
        let flags = unsafe { region_of(&self.step.layouts[carry], memory).read() };
        flags[element] != 0
    }

    /// The position along the axis of the step with this number.
    fn position(&self, step: usize) -> isize {
        self.length.filter(|_| self.reverse).map_or(step, |length| length - 1 - step) as isize
    }

    /// Runs `count` steps of machine code from `step` on, and gives how many ran.
    fn run_code(&self, code: &Code, step: usize, count: usize, memory: &Memory) -> Option<usize> {
        let mut cursors = self.cursors.borrow_mut();
        for (cursor, &(region, offset, stride)) in cursors.iter_mut().zip(&self.tracks) {
            let base = region.map_or(0, |region| memory.region(region).address());
            let offset = offset.wrapping_add(stride.wrapping_mul(step as isize));
            *cursor = Cursor { start: base.wrapping_add_signed(offset), stride };
        }
        // SAFETY: the code was made for these layouts, and the steps are within the stacks.
        unsafe { code.run(&cursors, count) }
    }

    fn find_tracks(&self) -> Vec<Track> {
        let direction = if self.reverse { -1 } else { 1 };
        let cursor = |place: &Place, stride: isize| {
            let width = if place.region.is_some() { place.width as isize } else { 1 };
            let offset = place.offset.wrapping_add(stride.wrapping_mul(self.position(0)));
            (place.region, offset * width, stride * width * direction)
        };
        let moving = |place: &Place| cursor(place, first_axis(place).0);
        let (carries, rest) = self.step.layouts.split_at(self.carries);
        let mut cursors: Vec<_> = carries.iter().map(|place| cursor(place, 0)).collect();
        cursors.extend(self.sequences.iter().map(moving));
        cursors.extend(rest[self.sequences.len()..].iter().map(|place| cursor(place, 0)));
        cursors.extend(self.stacks.iter().flatten().map(moving));
        cursors
    }

    fn run_plan(&self, steps: Range<usize>, context: &Context, memory: &Memory) -> Result<()> {
        let (carries, rest) = self.step.layouts.split_at(self.carries);
        let (outputs, histories) =
            self.stacks.split_at(self.stacks.len().saturating_sub(self.carries));
        let whole = |place: &Place| region_of(place, memory);
        for step in steps.take_while(|_| self.continues(memory)) {
            let position = self.position(step);
            let row = |stack: &Place| {
                let count = first_axis(stack).0;
                whole(stack).elements(position * count, count as usize, stack.width)
            };
            for (history, carry) in histories.iter().zip(carries) {
                if let Some(row) = history.as_ref().map(row) {
                    // SAFETY: the regions of `memory` are alive and distinct, and nothing else runs.
                    unsafe { row.copy_from(whole(carry).elements(0, carry.count(), carry.width)) };
                }
            }
            let slices = self.sequences.iter().zip(&self.numbers).map(|(place, number)| {
                let (stride, lowest) = first_axis(place);
                if place.region.is_some() {
                    return whole(place).skip((position * stride - lowest) as usize * place.width);
                }
                number.set((place.offset + position * stride) as i64);
                Region::of_cell(number)
            });
            let invariants = rest[self.sequences.len()..].iter().map(whole);
            let target = |at: usize| match at.checked_sub(self.carries) {
                None => Some(whole(&carries[at])),
                Some(at) => outputs[at].as_ref().map(row),
            };
            // SAFETY: as above, and the numbers change only between steps.
            unsafe {
                self.step.run(
                    context,
                    carries.iter().map(whole).chain(slices).chain(invariants),
                    target,
                )
            }?;
        }
        Ok(())
    }
}
