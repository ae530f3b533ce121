//! All that follows from a pattern and its operands' ranks.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::pattern::{Entry, Pattern, Span, Spelling, Token};
use super::{Cache, Group};
use crate::{Error, MAX_RANK, Result};

/// The most operands of one `einsum`.
pub const MAX_OPERANDS: usize = 256;

/// What a pattern is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Both sides have the same words.
    Rearrange,
    /// The right side may have more words.
    Repeat,
    /// The left side may have more words.
    Reduce,
    /// A sum of products, with words for axes.
    Einsum,
    /// A sum of products in NumPy's form, with a letter for each axis and the result optional.
    Subscripts,
}

impl Operation {
    /// The name of the function that takes such patterns.
    pub fn name(self) -> &'static str {
        match self {
            Operation::Rearrange => "rearrange",
            Operation::Repeat => "repeat",
            Operation::Reduce => "reduce",
            Operation::Einsum | Operation::Subscripts => "einsum",
        }
    }

    /// Whether this is a sum of products.
    pub fn is_einsum(self) -> bool {
        matches!(self, Operation::Einsum | Operation::Subscripts)
    }
}

/// An axis that the pattern does not split further.
#[derive(Debug)]
pub(super) struct Word {
    pub text: String,
    /// Where it first stands.
    pub span: Span,
    /// The length of an anonymous axis.
    pub length: Option<i64>,
    /// False for an anonymous axis, and for one of an ellipsis.
    pub is_name: bool,
}

/// The words of each axis of a tensor, and where they stand.
pub(super) type Side = Vec<(Group, Span)>;

#[derive(Debug)]
pub(super) struct Recipe {
    pub pattern: String,
    pub words: Vec<Word>,
    pub inputs: Vec<Side>,
    pub output: Side,
}

impl Recipe {
    pub fn cached(operation: Operation, pattern: &str, ranks: &[usize]) -> Result<Arc<Recipe>> {
        thread_local! {
            static RECIPES: Cache<Recipe> = Cache::new(512);
        }
        let pattern = Pattern::new(pattern)?;
        let read = || Reader::new(operation, pattern).read(ranks);
        RECIPES.with(|recipes| recipes.get((operation, pattern.0, ranks), read))
    }
}

struct Reader<'a> {
    operation: Operation,
    pattern: Pattern<'a>,
    words: Vec<Word>,
    names: FxHashMap<&'a str, usize>,
    /// The words of the ellipsis, last first, since that is how they broadcast.
    ellipsis: Option<Vec<usize>>,
}

impl<'a> Reader<'a> {
    fn new(operation: Operation, pattern: Pattern<'a>) -> Reader<'a> {
        Reader {
            operation,
            pattern,
            words: Vec::new(),
            names: FxHashMap::default(),
            ellipsis: None,
        }
    }

    fn read(mut self, ranks: &[usize]) -> Result<Recipe> {
        let Reader { operation, pattern, .. } = self;
        let (left, right) = match &pattern.split(pattern.whole(), "->")[..] {
            [left, right] => (left.clone(), Some(right.clone())),
            [left] if operation == Operation::Subscripts => (left.clone(), None),
            [_, second, ..] => {
                return Err(pattern.fault(&(second.end..second.end + 2), "a pattern has one arrow"));
            }
            _ => return Err(pattern.fault(&pattern.whole(), "the pattern needs an arrow, ->")),
        };
        let spans = if operation.is_einsum() {
            pattern.split(left.clone(), ",")
        } else {
            vec![left.clone()]
        };
        let spelling = match operation {
            Operation::Subscripts => Spelling::Letters,
            Operation::Einsum => Spelling::WordsOrBlank,
            _ => Spelling::Words,
        };
        let parse = |span: &Span| pattern.entries(span.clone(), spelling);
        let shapes = spans.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let result = right.as_ref().map(parse).transpose()?;
        if ranks.len() > MAX_OPERANDS {
            let count = ranks.len();
            return Err(Error::shape(format!("there may be {MAX_OPERANDS} operands, not {count}")));
        }
        if spans.len() != ranks.len() {
            let (wanted, found) = (spans.len(), ranks.len());
            let problem = format!("the pattern is for {wanted} operands, but there are {found}");
            return Err(pattern.fault(&left, problem));
        }
        let mut inputs = Vec::new();
        for ((entries, span), &rank) in shapes.iter().zip(&spans).zip(ranks) {
            if let Some(entry) = entries.iter().find(|e| e.is_bracketed && e.has_ellipsis()) {
                let problem = "an ellipsis may stand in brackets only on the right";
                return Err(pattern.fault(&entry.span, problem));
            }
            let spare = spare_axes(pattern, entries, span, rank)?;
            inputs.push(self.side(entries, spare, operation.is_einsum())?);
        }
        let known = self.words.len();
        let output = match result {
            Some(entries) => self.output(&entries)?,
            None => self.implied_output(&inputs),
        };
        self.check_sides(known, &output)?;
        Ok(Recipe { pattern: pattern.0.into(), words: self.words, inputs, output })
    }

    fn add(&mut self, text: String, span: &Span, token: Token) -> usize {
        let length = if let Token::Number(length) = token { Some(length) } else { None };
        let is_name = matches!(token, Token::Name(_));
        self.words.push(Word { text, span: span.clone(), length, is_name });
        self.words.len() - 1
    }

    /// The words of an ellipsis that stands for `count` axes.
    fn ellipsis(&mut self, count: usize, span: &Span) -> Group {
        let mut words = self.ellipsis.take().unwrap_or_default();
        while words.len() < count {
            words.push(self.add(format!("...[-{}]", words.len() + 1), span, Token::Ellipsis));
        }
        self.ellipsis.insert(words)[..count].iter().rev().copied().collect()
    }

    /// Numbers the words of one shape, whose ellipsis stands for `spare` axes.
    fn side(&mut self, entries: &[Entry<'a>], spare: usize, may_repeat: bool) -> Result<Side> {
        let mut side = Side::new();
        for entry in entries {
            let mut group = Group::new();
            for &(token, ref span) in &entry.tokens {
                match token {
                    Token::Name(name) => {
                        let known = self.names.get(name).copied();
                        let word = known.unwrap_or_else(|| self.add(name.into(), span, token));
                        self.names.insert(name, word);
                        let in_side = || side.iter().any(|(group, _)| group.contains(&word));
                        if known.is_some() && (group.contains(&word) || !may_repeat && in_side()) {
                            return Err(self.pattern.fault(span, format!("{name} stands twice")));
                        }
                        group.push(word);
                    }
                    Token::Number(length) => group.push(self.add(length.to_string(), span, token)),
                    Token::Ellipsis => group.extend(self.ellipsis(spare, span)),
                    Token::Star => {
                        return Err(self.pattern.fault(span, "* is only for pack and unpack"));
                    }
                }
            }
            if entry.has_ellipsis() && !entry.is_bracketed {
                side.extend(
                    group.iter().map(|&word| (Group::from_elem(word, 1), entry.span.clone())),
                );
            } else {
                side.push((group, entry.span.clone()));
            }
        }
        Ok(side)
    }

    fn output(&mut self, entries: &[Entry<'a>]) -> Result<Side> {
        let mut tokens = entries.iter().flat_map(|entry| &entry.tokens);
        match (tokens.find(|(token, _)| *token == Token::Ellipsis), &self.ellipsis) {
            (Some((_, span)), None) if !self.operation.is_einsum() => {
                Err(self.pattern.fault(span, "the left side has no ellipsis"))
            }
            (None, Some(_))
                if matches!(self.operation, Operation::Rearrange | Operation::Repeat) =>
            {
                let text = self.pattern.0;
                let span = text.find("...").map_or(self.pattern.whole(), |at| at..at + 3);
                Err(self.pattern.fault(&span, "the right side has no ellipsis"))
            }
            (_, words) => self.side(entries, words.as_ref().map_or(0, Vec::len), false),
        }
    }

    /// NumPy's default: the ellipsis, then the letters that stand once, in order.
    fn implied_output(&self, inputs: &[Side]) -> Side {
        let mut uses = vec![0; self.words.len()];
        inputs.iter().flatten().flat_map(|(group, _)| group).for_each(|&word| uses[word] += 1);
        let mut once: Vec<usize> =
            self.names.values().copied().filter(|&at| uses[at] == 1).collect();
        once.sort_by_key(|&word| &self.words[word].text);
        let words = self.ellipsis.iter().flatten().rev().chain(&once);
        words.map(|&word| (Group::from_elem(word, 1), self.words[word].span.clone())).collect()
    }

    /// Checks the words that stand on one side only. The left side has the first `known`.
    fn check_sides(&self, known: usize, output: &Side) -> Result<()> {
        if output.len() > MAX_RANK {
            let problem = format!("a tensor may have {MAX_RANK} axes, not {}", output.len());
            return Err(self.pattern.fault(&output[MAX_RANK].1, problem));
        }
        let mut is_kept = vec![false; self.words.len()];
        output.iter().flat_map(|(group, _)| group).for_each(|&word| is_kept[word] = true);
        for (at, Word { text, span, length, is_name }) in self.words.iter().enumerate() {
            let problem = match (self.operation, at >= known) {
                (_, false) if is_kept[at] => continue,
                (Operation::Repeat, true) | (Operation::Reduce, false) => continue,
                (Operation::Rearrange, _) if length.is_some() => {
                    "an anonymous axis matches no other; name it, and give its length".into()
                }
                (_, true) => format!("{text} is not on the left side; only repeat adds axes"),
                (Operation::Rearrange | Operation::Repeat, false) => {
                    format!("{text} is not on the right side; only reduce removes axes")
                }
                _ if *is_name || length.is_some() => continue,
                _ => "the right side has no ellipsis".into(),
            };
            return Err(self.pattern.fault(span, problem));
        }
        Ok(())
    }
}

/// How many axes the ellipsis among `entries` stands for in a tensor of this rank.
pub(super) fn spare_axes(
    pattern: Pattern,
    entries: &[Entry],
    span: &Span,
    rank: usize,
) -> Result<usize> {
    let is_open = |entry: &&Entry| matches!(entry.tokens[..], [(Token::Ellipsis | Token::Star, _)]);
    let open = entries.iter().filter(is_open).count();
    let fixed = entries.len() - open;
    rank.checked_sub(fixed).filter(|&spare| spare == 0 || open > 0).ok_or_else(|| {
        let bound = if open > 0 { "at least " } else { "" };
        pattern
            .fault(span, format!("the pattern is for rank {bound}{fixed}, but the rank is {rank}"))
    })
}
