//! The patterns of one shape: those of `pack`, `unpack` and `parse_shape`.

use std::ops::Range;

use super::pattern::{Entry, Pattern, Span, Spelling, Token};
use super::plan::check_name;
use super::recipe::spare_axes;
use crate::{Axes, Axis, Condition, Error, Requirements, Result, Size, describe_shape, rules};

/// A pattern of plain axes, of which at most one stands for any number.
struct Template<'a> {
    pattern: Pattern<'a>,
    entries: Vec<Entry<'a>>,
    /// The position of the one that does, or else the end.
    open: usize,
}

impl<'a> Template<'a> {
    /// `open` is the token that may stand for any number of axes.
    fn new(text: &'a str, open: Token) -> Result<Template<'a>> {
        let pattern = Pattern::new(text)?;
        let packs = open == Token::Star;
        let spelling = if packs { Spelling::Words } else { Spelling::WordsOrBlank };
        let entries = pattern.entries(pattern.whole(), spelling)?;
        let mut seen = rustc_hash::FxHashSet::default();
        for Entry { tokens, span, is_bracketed } in &entries {
            let problem = match tokens[..] {
                [] | [(Token::Name("_") | Token::Number(_), _)] if !packs => continue,
                [(token, ref word)]
                    if matches!(token, Token::Name(_)) && !(packs && *is_bracketed)
                        || token == open && !is_bracketed =>
                {
                    if seen.insert(&text[word.clone()]) {
                        continue;
                    }
                    "this stands twice"
                }
                _ if packs => "only names and one * may stand here",
                _ => "only names, numbers, _ and one ellipsis may stand here",
            };
            return Err(pattern.fault(span, problem));
        }
        let found = entries.iter().position(|entry| entry.tokens.iter().any(|(t, _)| *t == open));
        if packs && found.is_none() {
            return Err(pattern.fault(&pattern.whole(), "the pattern needs a *"));
        }
        Ok(Template { pattern, open: found.unwrap_or(entries.len()), entries })
    }

    /// The axes that the open entry stands for.
    fn fit(&self, axes: &[Axis]) -> Result<Range<usize>> {
        let spare = spare_axes(self.pattern, &self.entries, &self.pattern.whole(), axes.len())?;
        for (entry, place) in self.fixed(spare) {
            if let [(Token::Name(name), span)] = &entry.tokens[..] {
                check_name(self.pattern, (name, span), axes, |at| at == place)?;
            }
        }
        Ok(self.open..self.open + spare)
    }

    /// The other entries with their axes' positions, if the open one stands for `spare` axes.
    fn fixed(&self, spare: usize) -> impl Iterator<Item = (&Entry<'a>, usize)> {
        let after = self.entries.iter().skip(self.open + 1).zip(self.open + spare..);
        self.entries[..self.open].iter().zip(0..).chain(after)
    }

    fn star(&self) -> &Span {
        &self.entries[self.open].span
    }
}

/// The length of each axis that `pattern` names. `_` and an ellipsis pass over axes.
///
/// A number must be known to fit, since no node is made that could check it later.
pub fn parse_shape<'a>(pattern: &'a str, axes: &[Axis]) -> Result<Vec<(&'a str, Size)>> {
    let template = Template::new(pattern, Token::Ellipsis)?;
    let mut lengths = Vec::new();
    for (entry, at) in template.fixed(template.fit(axes)?.len()) {
        let wanted = match entry.tokens.first() {
            Some((Token::Name("_"), _)) => continue,
            Some(&(Token::Name(name), _)) => {
                lengths.push((name, axes[at].size().clone()));
                continue;
            }
            Some(&(Token::Number(length), _)) => length,
            _ => 1,
        };
        let problem = match Condition::Equal(axes[at].size().clone(), wanted.into()).decide() {
            Some(true) => continue,
            Some(false) => format!("must have length {wanted}"),
            None => format!("is not known to have length {wanted}; use specify_shape, or write _"),
        };
        let problem = format!("{} {problem}", axes[at].describe());
        return Err(template.pattern.fault(&entry.span, problem));
    }
    Ok(lengths)
}

/// How tensors are flattened and joined along the axis at a pattern's `*`.
#[derive(Clone, Debug)]
pub struct Packing {
    /// The position of that axis.
    pub axis: usize,
    /// The axes of each tensor once it is flattened.
    pub flattened: Vec<Axes>,
    /// The axes of each tensor that the `*` stands for.
    pub packed: Vec<Axes>,
}

impl Packing {
    /// Plans to pack tensors with these axes.
    pub fn new(pattern: &str, operands: &[&[Axis]]) -> Result<Packing> {
        let template = Template::new(pattern, Token::Star)?;
        if operands.is_empty() {
            return Err(Error::shape("at least one tensor is needed"));
        }
        let mut packing =
            Packing { axis: template.open, flattened: Vec::new(), packed: Vec::new() };
        for axes in operands {
            let star = template.fit(axes)?;
            let length: Size = axes[star.clone()].iter().map(Axis::size).product();
            let flattened = splice(axes, star.clone(), [length.into()]);
            for (entry, at) in template.fixed(1) {
                // Joining them records the requirements. Here a certain mismatch gets its caret.
                let first = &packing.flattened.first().unwrap_or(&flattened)[at];
                let paired = first.pair(&flattened[at], &mut Requirements::default());
                paired.map_err(|error| template.pattern.fault(&entry.span, error))?;
            }
            packing.flattened.push(flattened);
            packing.packed.push(axes[star].iter().cloned().collect());
        }
        Ok(packing)
    }
}

fn splice(axes: &[Axis], old: Range<usize>, new: impl IntoIterator<Item = Axis>) -> Axes {
    axes[..old.start].iter().cloned().chain(new).chain(axes[old.end..].iter().cloned()).collect()
}

/// How a tensor is cut along the axis at a pattern's `*`.
#[derive(Clone, Debug)]
pub struct Unpacking {
    /// The position of that axis.
    pub axis: usize,
    /// The start and the length of each piece along it, and the axes that the piece then gets.
    pub pieces: Vec<(Size, Size, Axes)>,
    /// What could not be proved of the lengths.
    pub needs: Requirements,
}

impl Unpacking {
    /// Plans to cut a tensor into pieces of the `packed` shapes. One length among them may be -1.
    pub fn new(pattern: &str, axes: &[Axis], packed: &[Axes]) -> Result<Unpacking> {
        let template = Template::new(pattern, Token::Star)?;
        let (pattern, axis) = (template.pattern, template.open);
        if axes.len() != template.entries.len() {
            let (wanted, rank) = (template.entries.len(), axes.len());
            let problem = format!("the pattern is for rank {wanted}, but the rank is {rank}");
            return Err(pattern.fault(&pattern.whole(), problem));
        }
        template.fit(axes)?;
        let message = || {
            let shapes = describe_shape(packed.iter().map(describe_shape));
            pattern.point(
                template.star(),
                format!("cannot cut {} into {shapes}", axes[axis].describe()),
            )
        };
        let is_open = |axis: &Axis| axis.size().is(-1);
        let count = |shape: &Axes| -> Size {
            shape.iter().filter(|a| !is_open(a)).map(Axis::size).product()
        };
        let mut needs = Requirements::default();
        packed.iter().flatten().filter(|a| !is_open(a)).try_for_each(|a| needs.length(a.size()))?;
        let (open, closed): (Vec<&Axes>, Vec<&Axes>) =
            packed.iter().partition(|shape| shape.iter().any(is_open));
        let (total, known) = (axes[axis].size(), closed.into_iter().map(count).sum::<Size>());
        if !known.is_valid() || !open.iter().all(|shape| count(shape).is_valid()) {
            return Err(Error::shape(message()));
        }
        let inferred = match packed.iter().flatten().filter(|axis| is_open(axis)).count() {
            0 => needs.equal(total, &known, message)?,
            1 => {
                needs.at_most(&known, total, message)?;
                rules::infer_length(&(total - &known), &count(open[0]), message, &mut needs)?
            }
            _ => return Err(pattern.fault(template.star(), "only one packed length may be -1")),
        };
        let mut end = Size::ZERO;
        let pieces = packed.iter().map(|shape| {
            let fill = |axis: &Axis| if is_open(axis) { (&inferred).into() } else { axis.clone() };
            let shape: Axes = shape.iter().map(fill).collect();
            let (start, length) = (end.clone(), count(&shape));
            end = &start + &length;
            (start, length, splice(axes, axis..axis + 1, shape))
        });
        Ok(Unpacking { axis, pieces: pieces.collect(), needs })
    }
}
