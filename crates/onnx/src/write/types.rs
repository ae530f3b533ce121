//! Encodes inferred types over the declared ones.

use dimwise_shape::Size;
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::expression::{identifier, words};
use crate::infer::Findings;
use crate::proto::field::*;
use crate::proto::wire::{Message, inner, payloads};
use crate::proto::{Declared, DeclaredDim, ValueId, ValueInfo};
use crate::value::Type;

/// How much of a declared shape survives.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    /// Only what says more than the inference.
    Replace,
    /// Every name that is not refuted.
    KeepNames,
    /// All that is not refuted, blanks included.
    Correct,
}

pub struct Types<'w> {
    findings: &'w Findings,
    texts: FxHashMap<Size, String>,
}

impl<'w> Types<'w> {
    pub fn new(findings: &'w Findings) -> Self {
        Self { findings, texts: findings.spellings.clone() }
    }

    /// The new `TypeProto` of a value, or `None` to leave `raw` as it is.
    pub fn encode<'a>(
        &mut self,
        info: &ValueInfo<'a>,
        raw: &'a [u8],
        policy: Policy,
    ) -> Result<Option<Message<'a>>> {
        let ty = &self.findings.values[info.id.index()].ty;
        let is_blank = policy == Policy::Correct && matches!(info.declared, Declared::Missing);
        if ty.dtype().is_none() || is_blank || matches!(info.declared, Declared::Other) {
            return Ok(None);
        }
        self.any(info.id, ty, &info.declared, raw, policy).map(Some)
    }

    fn any<'a>(
        &mut self,
        id: ValueId,
        ty: &Type,
        declared: &Declared<'_>,
        raw: &'a [u8],
        policy: Policy,
    ) -> Result<Message<'a>> {
        use type_kind::*;
        let (kind, item) = match (ty, declared) {
            (Type::Optional(item, _), Declared::Tensor(..) | Declared::Sequence(_)) => {
                return self.any(id, item, declared, raw, policy);
            }
            (Type::Optional(item, _), _) => (OPTIONAL, &**item),
            (_, Declared::Optional(_)) => (OPTIONAL, ty),
            (Type::Sequence(sequence), _) => (SEQUENCE, &sequence.element),
            (Type::Map(_, item), _) => (MAP, &**item),
            (Type::Tensor(..) | Type::Unknown, _) => (TENSOR, ty),
        };
        let (mut message, old) =
            (Message::without(raw, &[TENSOR, SEQUENCE, MAP, OPTIONAL])?, inner(raw, kind)?);
        let declared_item = match declared {
            Declared::Sequence(item) | Declared::Optional(item) | Declared::Map(_, item) => item,
            _ => &Declared::Missing,
        };
        let body = match (kind, ty) {
            (TENSOR, _) => self.tensor(id, ty, declared, old, policy)?,
            (MAP, Type::Map(key, _)) => {
                let mut body = Message::without(old, &[map_type::KEY, map_type::VALUE])?;
                body.int(map_type::KEY, key.map_or(0, |key| key as i64));
                body.message(
                    map_type::VALUE,
                    self.any(id, item, declared_item, inner(old, map_type::VALUE)?, policy)?,
                );
                body
            }
            _ => {
                let (mut body, number) =
                    (Message::without(old, &[container_type::ELEMENT])?, container_type::ELEMENT);
                body.message(
                    number,
                    self.any(id, item, declared_item, inner(old, number)?, policy)?,
                );
                body
            }
        };
        message.message(kind, body);
        Ok(message)
    }

    fn tensor<'a>(
        &mut self,
        id: ValueId,
        ty: &Type,
        declared: &Declared<'_>,
        raw: &'a [u8],
        policy: Policy,
    ) -> Result<Message<'a>> {
        let declared = match declared {
            Declared::Tensor(_, dims) => dims.as_deref(),
            _ => None,
        };
        let lengths = ty.shape().filter(|_| declared.is_some() || policy != Policy::Correct);
        let replaced = [tensor_type::ELEMENT, tensor_type::SHAPE];
        let mut message = Message::without(raw, &replaced[..1 + usize::from(lengths.is_some())])?;
        message.int(tensor_type::ELEMENT, ty.dtype().map_or(0, |dtype| dtype as i64));
        let Some(lengths) = lengths else { return Ok(message) };

        let old = inner(raw, tensor_type::SHAPE)?;
        let (mut shape, old_dims) =
            (Message::without(old, &[shape::DIM])?, payloads(old, shape::DIM)?);
        let declared =
            declared.filter(|dims| dims.len() == lengths.len() && dims.len() == old_dims.len());
        for (axis, length) in lengths.iter().enumerate() {
            let old = declared.map(|dims| (dims[axis], old_dims[axis]));
            if let Some((dim, raw)) = old
                && !self.findings.refuted.get(&id).is_some_and(|axes| axes.contains(&axis))
                && self.survives(dim, length, policy)
            {
                shape.bytes(shape::DIM, raw);
                continue;
            }
            let mut dim =
                Message::without(old.map_or(&[], |(_, raw)| raw), &[dim::VALUE, dim::PARAM])?;
            match length.as_int() {
                Some(length) => dim.int(dim::VALUE, length),
                None if length.is_valid() => dim.text(
                    dim::PARAM,
                    &*self.texts.entry(length.clone()).or_insert_with(|| length.to_string()),
                ),
                None => {}
            }
            shape.message(shape::DIM, dim);
        }
        message.message(tensor_type::SHAPE, shape);
        Ok(message)
    }

    fn survives(&self, dim: DeclaredDim<'_>, length: &Size, policy: Policy) -> bool {
        let set = &self.findings.set_names;
        let is_set = |text: &str| {
            set.iter().any(|name| {
                text == name || identifier(text) == *name || words(text).any(|word| word == name)
            })
        };
        match dim {
            DeclaredDim::Named(text) => {
                !is_set(text) && (policy != Policy::Replace || !length.is_valid())
            }
            DeclaredDim::Unnamed => {
                policy == Policy::Correct && (set.is_empty() || length.as_int().is_none())
            }
            DeclaredDim::Fixed(fixed) if length.as_int().is_some() => length.is(fixed),
            DeclaredDim::Fixed(_) => policy != Policy::Replace || !length.is_valid(),
        }
    }
}
