//! The protobuf wire format, read and written without copying payloads.

use std::io::{self, IoSlice, Write};
use std::ops::Range;

use crate::error::{Error, Result};

const VARINT: u8 = 0;
const FIXED64: u8 = 1;
const BYTES: u8 = 2;
const FIXED32: u8 = 5;

/// Payloads from this many bytes up are written from where they lie.
const BORROW_FROM: usize = 4096;

#[cold]
fn damaged(why: &str) -> Error {
    Error::invalid(format!("not an ONNX model, or a damaged one: {why}"))
}

#[inline]
fn take_varint(bytes: &mut &[u8]) -> Result<u64> {
    if let [byte @ 0..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Ok((*byte).into());
    }
    let mut value = 0;
    for (index, byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if *byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(damaged("a number is truncated"))
}

#[inline]
fn take<'a>(bytes: &mut &'a [u8], length: u64) -> Result<&'a [u8]> {
    let taken = usize::try_from(length).ok().and_then(|length| bytes.split_off(..length));
    taken.ok_or_else(|| damaged("a field is truncated"))
}

/// Reads up to eight little-endian bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// One field of a message.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub number: u32,
    wire_type: u8,
    scalar: u64,
    payload: &'a [u8],
}

impl<'a> Field<'a> {
    #[inline(always)]
    fn parse(bytes: &mut &'a [u8]) -> Result<Self> {
        let tag = take_varint(bytes)?;
        let (number, wire_type) = (tag >> 3, tag as u8 & 7);
        if !(1..1 << 29).contains(&number) {
            return Err(damaged("a field has no valid number"));
        }
        let (scalar, payload) = match wire_type {
            VARINT => (take_varint(bytes)?, &[][..]),
            BYTES => (0, take_varint(bytes).and_then(|length| take(bytes, length))?),
            FIXED32 => (0, take(bytes, 4)?),
            FIXED64 => (0, take(bytes, 8)?),
            _ => return Err(damaged("a field has an unknown wire type")),
        };
        Ok(Self { number: number as u32, wire_type, scalar, payload })
    }

    #[inline]
    fn expect(self, wire_type: u8) -> Result<Self> {
        if self.wire_type == wire_type {
            Ok(self)
        } else {
            Err(damaged("a field has the wrong type"))
        }
    }

    #[inline]
    pub fn int(self) -> Result<i64> {
        Ok(self.expect(VARINT)?.scalar as i64)
    }

    pub fn float(self) -> Result<f32> {
        Ok(f32::from_bits(little_endian(self.expect(FIXED32)?.payload) as u32))
    }

    #[inline]
    pub fn bytes(self) -> Result<&'a [u8]> {
        Ok(self.expect(BYTES)?.payload)
    }

    #[inline]
    #[allow(unsafe_code)]
    pub fn text(self) -> Result<&'a str> {
        let bytes = self.bytes()?;
        if bytes.is_ascii() {
            // SAFETY: ASCII is UTF-8. On short names, this check is several times as fast.
            return Ok(unsafe { str::from_utf8_unchecked(bytes) });
        }
        str::from_utf8(bytes).map_err(|_| damaged("a name is not UTF-8"))
    }

    /// Visits the entries of a repeated integer field, packed or not.
    pub fn each_int(self, mut visit: impl FnMut(i64)) -> Result<()> {
        if self.wire_type == VARINT {
            visit(self.scalar as i64);
            return Ok(());
        }
        let mut bytes = self.bytes()?;
        while !bytes.is_empty() {
            visit(take_varint(&mut bytes)? as i64);
        }
        Ok(())
    }

    /// The bits of each entry of a repeated field of `width`-byte floats, packed or not.
    pub fn fixed(self, width: usize) -> impl Iterator<Item = u64> {
        self.payload.chunks_exact(width).map(little_endian)
    }
}

/// A tag and a length, or a tag and a number, take at most this many bytes.
pub const MAX_HEADER: usize = 20;

/// The number of the first field of `message` and where its payload lies, which is not touched.
pub fn header(message: &[u8]) -> Option<(u32, Range<usize>)> {
    let mut rest = message;
    let field = Field::parse(&mut rest).ok()?;
    let end = message.len() - rest.len();
    Some((field.number, end - field.payload.len()..end))
}

/// Visits the fields of `message` in order.
#[inline]
pub fn each_field<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(Field<'a>) -> Result<()>,
) -> Result<()> {
    while !message.is_empty() {
        visit(Field::parse(&mut message)?)?;
    }
    Ok(())
}

/// The payloads of the fields of `message` that have this number.
pub fn payloads(message: &[u8], number: u32) -> Result<Vec<&[u8]>> {
    let mut found = Vec::new();
    each_field(message, |field| {
        found.extend((field.number == number).then_some(field.payload));
        Ok(())
    })?;
    Ok(found)
}

/// The inner message with this number, which is empty if it is missing.
pub fn inner(message: &[u8], number: u32) -> Result<&[u8]> {
    Ok(payloads(message, number)?.pop().unwrap_or_default())
}

/// A message being written: small fields are gathered, large payloads stay borrowed.
pub struct Message<'a> {
    gathered: Vec<u8>,
    /// Each with the position in `gathered` that it goes before.
    borrowed: Vec<(usize, &'a [u8])>,
}

impl Default for Message<'_> {
    fn default() -> Self {
        // Enough for most nodes and annotations.
        Self { gathered: Vec::with_capacity(512), borrowed: Vec::new() }
    }
}

impl<'a> Message<'a> {
    /// The fields of `message` other than those numbered in `replaced`.
    pub fn without(message: &'a [u8], replaced: &[u32]) -> Result<Self> {
        let mut kept = Self::default();
        kept.copy_from(message, replaced).map(|()| kept)
    }

    /// Makes room for this many more bytes of small fields.
    pub fn reserve(&mut self, bytes: usize) {
        self.gathered.reserve(bytes);
    }

    /// Adds the fields of `message` other than those numbered in `replaced`.
    pub fn copy_from(&mut self, message: &'a [u8], replaced: &[u32]) -> Result<()> {
        each_field(message, |field| {
            if !replaced.contains(&field.number) {
                self.copy(field);
            }
            Ok(())
        })
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.gathered.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.gathered.push(value as u8);
    }

    fn tag(&mut self, number: u32, wire_type: u8) {
        self.varint(u64::from(number) << 3 | u64::from(wire_type));
    }

    #[inline]
    fn header(&mut self, number: u32, length: usize) {
        self.tag(number, BYTES);
        self.varint(length as u64);
    }

    pub fn copy(&mut self, field: Field<'a>) {
        match field.wire_type {
            VARINT => self.int(field.number, field.scalar as i64),
            BYTES => self.bytes(field.number, field.payload),
            fixed => {
                self.tag(field.number, fixed);
                self.gathered.extend_from_slice(field.payload);
            }
        }
    }

    pub fn int(&mut self, number: u32, value: i64) {
        self.tag(number, VARINT);
        self.varint(value as u64);
    }

    #[inline]
    pub fn bytes(&mut self, number: u32, payload: &'a [u8]) {
        self.header(number, payload.len());
        if payload.len() < BORROW_FROM {
            self.gathered.extend_from_slice(payload);
        } else {
            self.borrowed.push((self.gathered.len(), payload));
        }
    }

    /// Like [`bytes`](Self::bytes), for a payload that does not outlive the call.
    pub fn text(&mut self, number: u32, text: impl AsRef<[u8]>) {
        self.header(number, text.as_ref().len());
        self.gathered.extend_from_slice(text.as_ref());
    }

    pub fn message(&mut self, number: u32, inner: Message<'a>) {
        self.header(number, inner.len());
        let start = self.gathered.len();
        self.borrowed.extend(inner.borrowed.iter().map(|&(at, payload)| (start + at, payload)));
        self.gathered.extend_from_slice(&inner.gathered);
    }

    pub fn len(&self) -> usize {
        self.gathered.len() + self.borrowed.iter().map(|(_, payload)| payload.len()).sum::<usize>()
    }

    fn parts(&self) -> Vec<&[u8]> {
        let (mut parts, mut start) = (Vec::with_capacity(2 * self.borrowed.len() + 1), 0);
        for &(at, payload) in &self.borrowed {
            parts.extend([&self.gathered[start..at], payload]);
            start = at;
        }
        parts.extend(Some(&self.gathered[start..]).filter(|rest| !rest.is_empty()));
        parts
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.parts().concat()
    }

    pub fn write_to(&self, sink: &mut impl Write) -> io::Result<()> {
        let mut parts: Vec<_> = self.parts().into_iter().map(IoSlice::new).collect();
        let mut left = &mut parts[..];
        while !left.is_empty() {
            match sink.write_vectored(left) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut left, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
