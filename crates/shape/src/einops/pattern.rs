//! Reading a pattern, and pointing at its faults.

use std::fmt::Display;
use std::ops::Range;

use unicode_ident::{is_xid_continue, is_xid_start};
use unicode_width::UnicodeWidthStr;

use crate::{Error, Result, printable};

/// The longest pattern, in bytes.
pub const MAX_PATTERN_BYTES: usize = 10_000;

/// Some bytes of a pattern.
pub(super) type Span = Range<usize>;

/// What a word of a pattern is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    /// An anonymous axis of this length, which is above 1.
    Number(i64),
    Ellipsis,
    Star,
}

/// What stands for one axis: a word, or some in brackets. A `1` is no word.
pub(super) struct Entry<'a> {
    pub tokens: Vec<(Token<'a>, Span)>,
    pub span: Span,
    pub is_bracketed: bool,
}

impl Entry<'_> {
    pub fn has_ellipsis(&self) -> bool {
        self.tokens.iter().any(|(token, _)| *token == Token::Ellipsis)
    }
}

/// How names are written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    Words,
    /// Words, and `_` too.
    WordsOrBlank,
    /// Each letter is a name, as in `numpy.einsum`.
    Letters,
}

/// A pattern that is not too long.
#[derive(Clone, Copy)]
pub(super) struct Pattern<'a>(pub &'a str);

impl<'a> Pattern<'a> {
    pub fn new(text: &'a str) -> Result<Pattern<'a>> {
        if text.len() > MAX_PATTERN_BYTES {
            let length = text.len();
            return Err(Error::shape(format!(
                "a pattern may have {MAX_PATTERN_BYTES} bytes, not {length}"
            )));
        }
        Ok(Pattern(text))
    }

    pub fn whole(self) -> Span {
        0..self.0.len()
    }

    /// `problem`, and below it the pattern with carets under `span`.
    pub fn point(self, span: &Span, problem: impl Display) -> String {
        let show = |text: &str| printable(text).to_string();
        let part = &self.0[span.clone()];
        let indent = if part.trim().is_empty() { 0 } else { part.len() - part.trim_start().len() };
        let before = show(&self.0[..span.start + indent]).width();
        let carets = "^".repeat(show(part.trim()).width().max(1));
        format!("{problem}\n    {}\n    {:before$}{carets}", show(self.0), "")
    }

    pub fn fault(self, span: &Span, problem: impl Display) -> Error {
        Error::shape(self.point(span, problem))
    }

    /// The parts of `span` between separators.
    pub fn split(self, span: Span, separator: &str) -> Vec<Span> {
        let mut start = span.start;
        let place = |part: &str| {
            let found = start..start + part.len();
            start = found.end + separator.len();
            found
        };
        self.0[span].split(separator).map(place).collect()
    }

    /// Reads the shape of one tensor.
    pub fn entries(self, span: Span, spelling: Spelling) -> Result<Vec<Entry<'a>>> {
        let mut entries: Vec<Entry> = Vec::new();
        let mut open: Option<Entry> = None;
        let mut has_ellipsis = false;
        let mut at = span.start;
        while let Some(first) = self.0[at..span.end].chars().next() {
            let here = at..at + lexeme_length(&self.0[at..span.end], first, spelling);
            at = here.end;
            match (first, &mut open) {
                _ if first.is_whitespace() => {}
                ('(', Some(_)) => return Err(self.fault(&here, "brackets may not nest")),
                ('(', None) => {
                    open = Some(Entry { tokens: Vec::new(), span: here, is_bracketed: true })
                }
                (')', None) => return Err(self.fault(&here, "this bracket was never opened")),
                (')', Some(entry)) => {
                    entry.span.end = here.end;
                    entries.extend(open.take());
                }
                (_, open) => {
                    let token = self.token(&here, first, spelling)?;
                    if token == Some(Token::Ellipsis) && std::mem::replace(&mut has_ellipsis, true)
                    {
                        return Err(self.fault(&here, "a shape may have only one ellipsis"));
                    }
                    let token = token.map(|token| (token, here.clone()));
                    match open {
                        Some(entry) => entry.tokens.extend(token),
                        None => entries.push(Entry {
                            tokens: token.into_iter().collect(),
                            span: here,
                            is_bracketed: false,
                        }),
                    }
                }
            }
        }
        match open {
            Some(entry) => Err(self.fault(&entry.span, "this bracket is never closed")),
            None => Ok(entries),
        }
    }

    /// The word at `span`, or `None` for a `1`.
    fn token(self, span: &Span, first: char, spelling: Spelling) -> Result<Option<Token<'a>>> {
        let text = &self.0[span.clone()];
        let problem = match first {
            _ if matches!(text, "..." | "…") => return Ok(Some(Token::Ellipsis)),
            '*' => return Ok(Some(Token::Star)),
            '.' => "dots may stand only in an ellipsis, which has three",
            _ if spelling == Spelling::Letters && !is_xid_start(first) => {
                "a subscript must be a letter; to use words, put the pattern after the operands"
            }
            _ if text.bytes().all(|byte| byte.is_ascii_digit()) => match text.parse() {
                Ok(0) => "an anonymous axis may not be empty; name it, and give its length",
                Ok(1) => return Ok(None),
                Ok(length) => return Ok(Some(Token::Number(length))),
                Err(_) => "this length overflows 64 bits",
            },
            _ if text == "_" && spelling == Spelling::WordsOrBlank => {
                return Ok(Some(Token::Name(text)));
            }
            _ if first == '_' || text.ends_with('_') => {
                "a name may not start or end with an underscore"
            }
            _ if is_xid_start(first) => return Ok(Some(Token::Name(text))),
            _ if is_xid_continue(first) => "a name must start with a letter",
            _ => "this character has no meaning here",
        };
        Err(self.fault(span, problem))
    }
}

/// The bytes in the word or sign that `text` starts with.
fn lexeme_length(text: &str, first: char, spelling: Spelling) -> usize {
    let run = |belongs: fn(char) -> bool| text.find(|c| !belongs(c)).unwrap_or(text.len());
    match first {
        '.' => run(|c| c == '.'),
        _ if spelling != Spelling::Letters && is_xid_continue(first) => run(is_xid_continue),
        _ => first.len_utf8(),
    }
}
