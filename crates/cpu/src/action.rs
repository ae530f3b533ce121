//! The things that a plan does at each call.

use std::sync::Arc;

use dimwise_graph::Result;
use dimwise_graph::ops::Key;
use dimwise_kernels::{Level, Mover, Reducer, Strided, are_in_range, ramp, stream_key};

use crate::context::Context;
use crate::control::{Branching, Foreign, Looping};
use crate::machine;
use crate::memory::{Memory, Region};
use crate::nest::Nest;
use crate::place::{Place, copy_elements, for_each_offset};
use crate::pool::Pool;
use crate::program::Program;
use crate::routine::Routine;
use crate::short::Short;

pub(crate) enum Action {
    /// Writes an `int64` to a region.
    Size(usize, i64),
    /// Writes a stream's key to a region.
    Key(usize, Key),
    /// Copies a place to the start of a region, in row-major order.
    Copy(usize, Place),
    /// Fills a region with the result of a reduction over nothing.
    Identity(usize, Reducer),
    Loop(Arc<Program>, Nest),
    Short(Short),
    Pool(Box<Pool>),
    Routine(Routine),
    Looping(Box<Looping>),
    Branching(Box<Branching>),
    Foreign(Box<Foreign>),
    Wrapping(Box<Wrapping>),
}

/// A loop that makes indices count from the start. Most do already, and are then read where they lie.
pub(crate) struct Wrapping {
    pub indices: Place,
    pub length: Place,
    /// The loop, and what it writes.
    pub action: Action,
    pub wrapped: Place,
    /// The region that later actions read, which has no memory of its own.
    pub view: usize,
}

impl Wrapping {
    /// What `view` stands for in this call.
    #[allow(unsafe_code)]
    fn run(&self, context: &Context, memory: &mut Memory) -> Result<Region> {
        let elements = |place: &Place| {
            Some(memory.region(place.region?).elements(place.offset, place.count(), 8))
        };
        // Only an input or a constant is sure to stay as it is.
        if let (Some(indices), Some(length)) = (elements(&self.indices), elements(&self.length))
            && indices.is_read_only()
            // SAFETY: `memory` is alive, and actions run one at a time.
            && let [all, length] = [indices, length].map(|region| bytemuck::cast_slice(unsafe { region.read() }))
            && are_in_range(context.level, all, length[0])
        {
            return Ok(indices);
        }
        let wrapped = elements(&self.wrapped).unwrap_or(Region::EMPTY);
        self.action.run(context, memory).map(|_| wrapped)
    }
}

impl Action {
    /// A guess at the time, in units of one addition, or `None` if there is no telling.
    pub fn work(&self) -> Option<usize> {
        match self {
            Action::Size(..) | Action::Key(..) | Action::Identity(..) => Some(0),
            Action::Copy(_, source) => Some(source.count().saturating_mul(2)),
            Action::Loop(_, nest) => Some(nest.work),
            Action::Short(short) => Some(short.work),
            Action::Pool(pool) => Some(pool.work),
            Action::Routine(routine) => Some(routine.work()),
            Action::Looping(looping) => looping.work(),
            Action::Branching(branching) => branching.work(),
            Action::Foreign(_) => Some(Foreign::COST),
            Action::Wrapping(wrapping) => wrapping.action.work(),
        }
    }

    /// Gives the number and the memory of any region that is to stand for other memory from now on.
    pub fn run(&self, context: &Context, memory: &mut Memory) -> Result<Option<(usize, Region)>> {
        let (level, seed) = (context.level, context.seed);
        let mut write = |region, bytes: [u8; 8]| {
            memory.lend([], region, |[], out| out[..8].copy_from_slice(&bytes))
        };
        match self {
            Action::Size(region, value) => write(*region, value.to_ne_bytes()),
            Action::Key(region, key) => {
                write(*region, stream_key(seed, &key.generator, key.stream).to_ne_bytes())
            }
            Action::Copy(region, source) => context.watch(source.count(), || {
                copy(level, source, *region, memory);
                Ok(())
            })?,
            Action::Identity(region, reducer) => {
                memory.lend([], *region, |[], out| reducer.identity(out))
            }
            Action::Short(short) => short.run(memory)?,
            Action::Loop(program, nest) => {
                context.watch(nest.work, || machine::run(program, nest, memory))?
            }
            Action::Pool(pool) => context.watch(pool.work, || pool.run(memory))?,
            Action::Routine(routine) => context.watch(routine.work(), || {
                routine.run(level, memory);
                Ok(())
            })?,
            Action::Looping(looping) => looping.run(context, memory)?,
            Action::Branching(branching) => branching.run(context, memory)?,
            Action::Foreign(foreign) => foreign.run(memory)?,
            Action::Wrapping(wrapping) => {
                return Ok(Some((wrapping.view, wrapping.run(context, memory)?)));
            }
        }
        Ok(None)
    }
}

/// Up to this many bytes, to plan a copy takes longer than to fill or to copy whole.
const MAX_UNPLANNED: usize = 1 << 16;

fn copy(level: Level, source: &Place, target: usize, memory: &mut Memory) {
    let Place { region, width, offset, shape, strides } = source;
    let bytes = source.count() * width;
    match *region {
        _ if bytes == 0 => {}
        Some(region) if bytes <= MAX_UNPLANNED && strides.iter().all(|&stride| stride == 0) => {
            memory.lend([region], target, |[element], out| {
                Mover::new(level, *width)
                    .fill(&element[*offset as usize * width..][..*width], &mut out[..bytes]);
            });
        }
        Some(region) if bytes <= MAX_UNPLANNED && source.is_contiguous() => {
            memory.lend([region], target, |[all], out| {
                out[..bytes].copy_from_slice(&all[*offset as usize * width..][..bytes])
            })
        }
        Some(region) => memory.lend([region], target, |[bytes_in], out| {
            let source = Strided { bytes: bytes_in, offset: *offset as usize, strides };
            copy_elements(level, *width, shape, source, &mut out[..bytes]);
        }),
        None => memory.lend([], target, |[], out| {
            let ((&len, outer), step) =
                (shape.split_last().unwrap_or((&1, &[])), strides.last().unwrap_or(&0));
            let mut rows = bytemuck::cast_slice_mut(&mut out[..bytes]).chunks_exact_mut(len);
            for_each_offset(outer, [strides], [*offset], |[start]| {
                ramp(level, start as i64, *step as i64, rows.next().unwrap_or_default());
            });
        }),
    }
}
