//! A recipe solved against its operands' axes.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::pattern::{Pattern, Span};
use super::recipe::{Operation, Recipe, Side};
use crate::{
    Axes, Axis, Error, Requirements, Result, Size, describe_shape, printable, rules, trusting_names,
};

/// The words that make up one axis, outermost first. With none, the axis has length 1.
pub type Group = SmallVec<[usize; 2]>;

/// What a pattern does to some operands. Its words are numbered from 0.
#[derive(Clone, Debug)]
pub struct Plan {
    recipe: Arc<Recipe>,
    /// The axis that each word stands for.
    pub axes: Vec<Axis>,
    /// The words in each axis of each operand. An axis that is broadcast has none.
    pub inputs: Vec<Vec<Group>>,
    /// The words in each axis of the result.
    pub output: Vec<Group>,
    /// The axes of the result.
    pub result: Axes,
    /// What could not be proved of the lengths.
    pub needs: Requirements,
}

impl Plan {
    /// Solves `pattern` for operands with these axes.
    ///
    /// `lengths` go with words. One that goes with a group of the result, as in `"(h w)"`, names
    /// the merged axis.
    pub fn new(
        operation: Operation,
        pattern: &str,
        operands: &[&[Axis]],
        lengths: &[(&str, Axis)],
    ) -> Result<Plan> {
        let ranks: SmallVec<[usize; 4]> = operands.iter().map(|axes| axes.len()).collect();
        let recipe = Recipe::cached(operation, pattern, &ranks)?;
        let mut solver = Solver {
            recipe: &recipe,
            pattern: Pattern(&recipe.pattern),
            axes: vec![None; recipe.words.len()],
            needs: Requirements::default(),
        };
        let sides = || recipe.inputs.iter().zip(operands);
        for (side, axes) in sides() {
            solver.check_names(side, axes)?;
            solver.take_whole_axes(side, axes)?;
        }
        let merged = solver.take_lengths(lengths)?;
        solver.split(sides().flat_map(|(side, axes)| side.iter().zip(*axes)).collect())?;
        let axes = solver.known_axes()?;
        let mut result: Axes = recipe.output.iter().map(|(group, _)| merge(&axes, group)).collect();
        for (at, given) in merged {
            result[at] = solver.meet(&recipe.output[at].1, given, &result[at])?;
        }
        if !result.iter().map(Axis::size).product::<Size>().is_valid() {
            return Err(Error::shape("the size of the result overflows 64 bits or is too complex"));
        }
        let unless_stretched = |((group, _), own): (&(Group, Span), &Axis)| match group[..] {
            [word] if own.is_unit() && !axes[word].is_unit() => Group::new(),
            _ => group.clone(),
        };
        let inputs =
            sides().map(|(side, own)| side.iter().zip(*own).map(unless_stretched).collect());
        let (inputs, needs) = (inputs.collect(), solver.needs);
        let output = recipe.output.iter().map(|(group, _)| group.clone()).collect();
        Ok(Plan { recipe, axes, inputs, output, result, needs })
    }

    /// How a word is written. Those of an ellipsis are `...[-1]`, `...[-2]` and so on.
    pub fn word(&self, word: usize) -> &str {
        &self.recipe.words[word].text
    }

    /// The words of the result, in order.
    pub fn kept(&self) -> Vec<usize> {
        self.output.iter().flatten().copied().collect()
    }

    /// The words of the operands that the result lacks, in order.
    pub fn reduced(&self) -> Vec<usize> {
        let mut is_met = vec![false; self.axes.len()];
        self.output.iter().flatten().for_each(|&word| is_met[word] = true);
        let words = self.inputs.iter().flatten().flatten().copied();
        words.filter(|&word| !std::mem::replace(&mut is_met[word], true)).collect()
    }

    /// The words of the result that no operand has, in order.
    pub fn repeated(&self) -> Vec<usize> {
        let last = self.inputs.iter().flatten().flatten().max();
        self.output.iter().flatten().filter(|&word| Some(word) > last).copied().collect()
    }

    /// The axis that these words make together. Only a single word keeps its name.
    pub fn axis(&self, group: &[usize]) -> Axis {
        merge(&self.axes, group)
    }

    /// Each word of `group`, innermost first, with how far a step along it moves in their axis.
    pub fn steps(&self, group: &[usize]) -> impl Iterator<Item = (usize, Size)> {
        group.iter().rev().scan(Size::ONE, |step, &word| {
            let next = &*step * self.axes[word].size();
            Some((word, std::mem::replace(step, next)))
        })
    }

    /// The conditions that are left to check, as text.
    pub fn requirements(&self) -> Vec<String> {
        self.needs.clone().into_iter().map(|need| need.condition.to_string()).collect()
    }
}

fn merge(axes: &[Axis], group: &[usize]) -> Axis {
    match *group {
        [word] => axes[word].clone(),
        _ => group.iter().map(|&word| axes[word].size()).product::<Size>().into(),
    }
}

/// One line for each step.
impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |words: &[usize]| describe_shape(words.iter().map(|&word| self.word(word)));
        for (at, groups) in self.inputs.iter().enumerate() {
            let length = |&word: &usize| format!("{}={}", self.word(word), self.axes[word].size());
            writeln!(
                f,
                "split    #{at} into {}",
                describe_shape(groups.iter().flatten().map(length))
            )?;
        }
        self.requirements().iter().try_for_each(|condition| writeln!(f, "require  {condition}"))?;
        for (step, made) in self.contractions().iter().zip(self.inputs.len()..) {
            let [a, b] = step.operands;
            writeln!(f, "contract #{a} with #{b} into #{made} {}", list(&step.words))?;
        }
        for (verb, words) in [("reduce", self.reduced()), ("repeat", self.repeated())] {
            if !words.is_empty() && self.inputs.len() == 1 {
                writeln!(f, "{verb}   {}", list(&words))?;
            }
        }
        write!(f, "arrange  {} as {}", list(&self.kept()), describe_shape(&self.result))
    }
}

/// Fails if `word`, which stands for the axes that `stands_for` picks, names only others.
pub(super) fn check_name(
    pattern: Pattern,
    (word, span): (&str, &Span),
    axes: &[Axis],
    stands_for: impl Fn(usize) -> bool,
) -> Result<()> {
    let named = (0..axes.len()).filter(|&at| axes[at].name() == Some(word));
    match named.clone().next() {
        Some(at) if !named.into_iter().any(stands_for) => {
            let shape = describe_shape(axes);
            let mend = "follow the operand's order, or use another word";
            Err(pattern
                .fault(span, format!("{word} names axis {at} of {shape}, not this one; {mend}")))
        }
        _ => Ok(()),
    }
}

struct Solver<'a> {
    recipe: &'a Recipe,
    pattern: Pattern<'a>,
    axes: Vec<Option<Axis>>,
    needs: Requirements,
}

impl Solver<'_> {
    fn check_names(&self, side: &Side, axes: &[Axis]) -> Result<()> {
        // Another operand's words are its own business, but a new axis must not take a name.
        let new = self.recipe.output.iter().filter(|_| self.recipe.inputs.len() == 1);
        for (group, span) in side.iter().chain(new) {
            for word in group.iter().filter(|&&word| self.recipe.words[word].is_name) {
                let text = &self.recipe.words[*word].text;
                check_name(self.pattern, (text, span), axes, |at| side[at].0.contains(word))?;
            }
        }
        Ok(())
    }

    /// The axis that is both `ours` and `theirs`.
    fn meet(&mut self, span: &Span, ours: &Axis, theirs: &Axis) -> Result<Axis> {
        let pattern = self.pattern;
        self.needs.equal(ours.size(), theirs.size(), || {
            let (ours, theirs) = (ours.describe(), theirs.describe());
            pattern.point(span, format!("this stands for {ours}, but also for {theirs}"))
        })?;
        ours.pair(theirs, &mut Requirements::default()).map_err(|error| pattern.fault(span, error))
    }

    /// Learns the words that stand alone for an axis of one operand.
    fn take_whole_axes(&mut self, side: &Side, axes: &[Axis]) -> Result<()> {
        let mut own: SmallVec<[(usize, &Span, Axis); 6]> = SmallVec::new();
        for ((group, span), axis) in side.iter().zip(axes) {
            let [word] = group[..] else { continue };
            match own.iter_mut().find(|(other, ..)| *other == word) {
                // The two axes of a diagonal need only equal lengths.
                Some((.., first)) => *first = trusting_names(|| self.meet(span, first, axis))?,
                None => own.push((word, span, axis.clone())),
            }
        }
        for (word, span, axis) in own {
            self.axes[word] = Some(match self.axes[word].take() {
                Some(known) if known.is_unit() || axis.is_unit() => known
                    .broadcast(&axis, &mut self.needs)
                    .map_err(|error| self.pattern.fault(span, error))?,
                Some(known) => self.meet(span, &known, &axis)?,
                None => axis,
            });
        }
        Ok(())
    }

    fn give(&mut self, word: usize, given: &Axis) -> Result<()> {
        let (span, pattern, size) = (&self.recipe.words[word].span, self.pattern, given.size());
        if size.bounds().min < 0 {
            let problem = || pattern.point(span, format!("the length {size} may not be negative"));
            self.needs.at_most(0, size, problem)?;
        }
        self.axes[word] = Some(match self.axes[word].take() {
            Some(known) if known.dim().is_some() && known.name() == given.name() => {
                // Naming a part of a dim after the whole would pass it off as the whole.
                known.restated(self.meet(span, &known, given)?.size().clone())
            }
            Some(known) => self.meet(span, &known, given)?,
            None => given.clone(),
        });
        Ok(())
    }

    /// Learns the lengths that are given, and returns those that go with axes of the result.
    fn take_lengths<'l>(&mut self, lengths: &'l [(&str, Axis)]) -> Result<Vec<(usize, &'l Axis)>> {
        let Recipe { words, output, .. } = self.recipe;
        for (at, word) in words.iter().enumerate() {
            word.length.map(|length| self.give(at, &length.into())).transpose()?;
        }
        let mut merged = Vec::new();
        for (name, given) in lengths {
            if let Some(word) = words.iter().position(|word| word.is_name && word.text == *name) {
                self.give(word, given)?;
                continue;
            }
            let is_meant = |(_, span): &(Group, Span)| {
                name.starts_with('(') && self.pattern.0[span.clone()] == **name
            };
            let Some(at) = output.iter().position(is_meant) else {
                let problem =
                    format!("{} has a length, but is not in the pattern", printable(name));
                return Err(self.pattern.fault(&self.pattern.whole(), problem));
            };
            merged.push((at, given));
        }
        Ok(merged)
    }

    /// Solves each group once at most one of its words is unknown.
    fn split(&mut self, mut open: Vec<(&(Group, Span), &Axis)>) -> Result<()> {
        open.retain(|((group, _), _)| group.len() != 1);
        while let Some(&((first, first_span), _)) = open.first() {
            let unknown = |group: &Group| -> Group {
                group.iter().copied().filter(|&word| self.axes[word].is_none()).collect()
            };
            let Some(at) = open.iter().position(|((group, _), _)| unknown(group).len() < 2) else {
                let words = unknown(first).into_iter().map(|word| &*self.recipe.words[word].text);
                let words = words.collect::<Vec<_>>().join(", ");
                let problem = format!("the lengths of {words} are unknown; give all but one");
                return Err(self.pattern.fault(first_span, problem));
            };
            let ((group, span), axis) = open.remove(at);
            let known: Size =
                group.iter().flat_map(|&word| &self.axes[word]).map(Axis::size).product();
            let point =
                |problem: &str| self.pattern.point(span, format!("{} {problem}", axis.describe()));
            if !known.is_valid() {
                return Err(Error::shape(point(
                    "cannot be split by lengths that overflow 64 bits",
                )));
            }
            match unknown(group).first() {
                Some(&word) => {
                    let problem = || point(&format!("cannot be split into parts of {known}"));
                    let length =
                        rules::infer_length(axis.size(), &known, problem, &mut self.needs)?;
                    self.axes[word] = Some(length.into());
                }
                None => {
                    let problem = || point(&format!("must have length {known}"));
                    self.needs.equal(axis.size(), &known, problem)?;
                }
            }
        }
        Ok(())
    }

    fn known_axes(&mut self) -> Result<Vec<Axis>> {
        let known = self.axes.drain(..).zip(&self.recipe.words).map(|(axis, word)| {
            let problem = || format!("the length of {0} is unknown; give it as {0}=...", word.text);
            axis.ok_or_else(|| self.pattern.fault(&word.span, problem()))
        });
        known.collect()
    }
}
