//! Sizes taken apart, one level at a time.

use super::extremum::Side;
use super::{AtomKind, Size, Symbol, Term};

/// The outermost operation of a size. Doing it again on the operands gives an equal size.
#[derive(Clone, Debug)]
pub enum Form {
    /// A number.
    Int(i64),
    /// An unknown.
    Symbol(Symbol),
    /// These, added up.
    Sum(Vec<Size>),
    /// These, multiplied.
    Product(Vec<Size>),
    /// The first divided by the second, rounded down.
    Quotient([Size; 2]),
    /// The least of these.
    Min(Vec<Size>),
    /// The greatest of these.
    Max(Vec<Size>),
}

impl Size {
    /// The outermost operation, or `None` if the size is not valid.
    pub fn form(&self) -> Option<Form> {
        if let Some(atom) = self.as_atom() {
            return Some(match &atom.kind {
                AtomKind::Symbol(symbol) => Form::Symbol(symbol.clone()),
                AtomKind::FloorDiv(operands) => Form::Quotient(operands.clone()),
                AtomKind::Extremum(Side::Min, operands) => Form::Min(operands.clone()),
                AtomKind::Extremum(Side::Max, operands) => Form::Max(operands.clone()),
            });
        }
        match (self.terms(), self.constant()) {
            ([], _) => self.as_int().map(Form::Int),
            ([term], 0) => {
                let alone = |atom| Term { factors: [atom].into_iter().collect(), coefficient: 1 };
                let factors = term.factors.iter().cloned().map(alone).map(Size::from_term);
                let scale = (term.coefficient != 1).then(|| term.coefficient.into());
                Some(Form::Product(factors.chain(scale).collect()))
            }
            _ => Some(Form::Sum(self.all_terms().map(Size::from_term).collect())),
        }
    }
}
