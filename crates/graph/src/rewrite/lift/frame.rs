//! The box within a tensor that selections keep to.

use dimwise_shape::{Axis, Size};

use super::cost::Guess;
use crate::{Coordinate, Result, Selection, Tensor, Variable};

/// Evenly spaced positions along one axis.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Window {
    pub start: Size,
    pub step: Size,
    pub length: Size,
}

impl Window {
    pub fn depends_on_data(&self) -> bool {
        [&self.start, &self.step, &self.length].into_iter().any(Size::depends_on_data)
    }

    /// A window that holds both, if they are equal or are known to overlap, as those of a stencil do.
    fn around(self, other: &Window, guess: Guess) -> Option<Window> {
        if self == *other {
            return Some(self);
        }
        // An empty window may start anywhere.
        let is_run = |window: &Window| window.step.is(1) && window.length.bounds().min > 0;
        let start = self.start.min(&other.start);
        let length = (&self.start + &self.length).max(&other.start + &other.length) - &start;
        let spare = guess.known(&(&self.length + &other.length - &length))?;
        let is_sound = is_run(&self) && is_run(other) && length.is_valid();
        (is_sound && spare >= 0).then_some(Window { start, step: Size::ONE, length })
    }

    /// What this window holds of the `length` positions from `start` on, counted from `start`.
    /// Its step must be 1.
    pub fn overlap(&self, start: &Size, length: &Size) -> Window {
        let [low, high] = [&self.start, &(&self.start + &self.length)]
            .map(|edge| (edge - start).max(0).min(length));
        Window { length: high - &low, start: low, step: Size::ONE }
    }
}

/// A window along each axis of a tensor, or `None` for all of that axis.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Frame(pub Vec<Option<Window>>);

impl Frame {
    pub fn whole(rank: usize) -> Frame {
        Frame(vec![None; rank])
    }

    /// The frame of what `selection` takes from a tensor with these axes.
    pub fn of(selection: &Selection, source: &[Axis]) -> Frame {
        let window = |(coordinate, axis): (&Coordinate, &Axis)| {
            let (step, length) = match &coordinate.steps[..] {
                [] => (&Size::ONE, &Size::ONE),
                [(Variable::Axis(at), step)] => (step, selection.axes[*at].size()),
                _ => return None,
            };
            let [start, step, length] = [&coordinate.start, step, length].map(Size::clone);
            (length != *axis.size() && !axis.is_unit()).then_some(Window { start, step, length })
        };
        Frame(selection.map.coordinates.iter().zip(source).map(window).collect())
    }

    /// A frame that all of `selections` keep to.
    pub fn around(selections: &[Selection], source: &[Axis], guess: Guess) -> Frame {
        let frames = selections.iter().map(|selection| Frame::of(selection, source));
        let around = |(a, b): (Option<Window>, Option<Window>)| a?.around(&b?, guess);
        let both = |a: Frame, b: Frame| Frame(a.0.into_iter().zip(b.0).map(around).collect());
        frames.reduce(both).unwrap_or_else(|| Frame::whole(source.len()))
    }

    /// The windows that both frames have.
    pub fn joined(&self, other: &Frame) -> Frame {
        self.keeping(|at| self.0[at] == other.0[at])
    }

    /// The windows along the axes that are kept.
    pub fn keeping(&self, is_kept: impl Fn(usize) -> bool) -> Frame {
        let windows = self.0.iter().enumerate();
        Frame(windows.map(|(at, window)| window.clone().filter(|_| is_kept(at))).collect())
    }

    pub fn is_whole(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    /// The selection of all that is in the frame, from a tensor with these axes.
    pub fn selection(&self, source: &[Axis]) -> Selection {
        let mut selection = Selection::identity(source.iter().cloned());
        for (at, window) in self.0.iter().enumerate() {
            if let Some(Window { start, step, length }) = window.clone() {
                selection.axes[at] = source[at].sliced(&start, &step, length);
                selection.map.coordinates[at] = Coordinate::stepping(start, at, step);
            }
        }
        selection.drop_idle_steps();
        selection
    }

    /// The part of `source` that is in the frame.
    pub fn cut(&self, source: &Tensor) -> Result<Tensor> {
        self.selection(source.axes()).apply(source)
    }

    /// What `selection`, which keeps to the frame, takes, given just the `part` in the frame.
    pub fn select(&self, selection: &Selection, part: &Tensor) -> Result<Tensor> {
        let mut selection = selection.clone();
        for (coordinate, window) in selection.map.coordinates.iter_mut().zip(&self.0) {
            if let Some(window) = window {
                coordinate.start = &coordinate.start - &window.start;
                coordinate.steps.iter_mut().for_each(|(_, step)| *step = Size::ONE);
            }
        }
        if selection.keeps_all_of(part) { Ok(part.clone()) } else { selection.apply(part) }
    }
}
