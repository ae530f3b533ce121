//! The bytes of a file: a header, the records as JSON, and the elements of the constants.

use std::io::{self, Read, Write};
use std::sync::Arc;

use crc32fast::Hasher;
use dimwise_scalar::DType;

use super::records::{Document, Layout};
use crate::{Array, Buffer, Error, Result};

const MAGIC: [u8; 8] = *b"\x89DIMWISE";
const VERSION: u32 = 1;
/// The magic, the version, the length of the text, and the two checksums.
const OVERHEAD: usize = 8 + 4 + 8 + 4 + 4;
/// Elements move in pieces of this many bytes, to be summed while they are in the cache.
const PIECE: usize = 256 << 10;

const _: () = assert!(cfg!(target_endian = "little"), "elements are saved as they lie in memory");

pub(super) fn length(text: &[u8], arrays: &[Arc<Array>]) -> usize {
    OVERHEAD + text.len() + arrays.iter().map(|array| array.bytes().len()).sum::<usize>()
}

pub(super) fn write(text: &[u8], arrays: &[Arc<Array>], sink: &mut dyn Write) -> io::Result<()> {
    let mut sink = io::BufWriter::new(sink);
    let (length, checksum) = (text.len() as u64, crc32fast::hash(text));
    [&MAGIC[..], &VERSION.to_le_bytes(), &length.to_le_bytes(), text, &checksum.to_le_bytes()]
        .into_iter()
        .try_for_each(|part| sink.write_all(part))?;
    let mut checksum = Hasher::new();
    for piece in arrays.iter().flat_map(|array| array.bytes().chunks(PIECE)) {
        checksum.update(piece);
        sink.write_all(piece)?;
    }
    sink.write_all(&checksum.finalize().to_le_bytes())?;
    sink.flush()
}

/// Reads a file of `length` bytes. Nothing is allocated that the file is too short to fill.
pub(super) fn read(source: &mut dyn Read, length: u64) -> Result<(Document, Vec<Arc<Array>>)> {
    let mut source = Source { bytes: io::BufReader::new(source), left: length };
    if length < 8 || source.word()? != MAGIC {
        return Err(Error::value("it is not a file that dimwise saved"));
    }
    match u32::from_le_bytes(source.word()?) {
        VERSION => {}
        version if version < VERSION => return Err(damaged("its version is 0")),
        version => {
            return Err(Error::value(format!(
                "it is in version {version} of the format, and this release reads up to version \
                 {VERSION}; upgrade dimwise"
            )));
        }
    }
    let (length, mut checksum) = (u64::from_le_bytes(source.word()?), Hasher::new());
    let text = source.buffer(length, &mut checksum)?;
    source.verify(checksum, "graph")?;
    let document = Document::parse(&text)?;

    let mut checksum = Hasher::new();
    let arrays = document.arrays.iter().map(|layout| source.array(layout, &mut checksum));
    let arrays = arrays.collect::<Result<_>>()?;
    source.verify(checksum, "constants")?;
    if source.left > 0 { Err(damaged("it goes on after its end")) } else { Ok((document, arrays)) }
}

fn damaged(how: &str) -> Error {
    Error::value(format!("it is damaged: {how}"))
}

struct Source<'a> {
    bytes: io::BufReader<&'a mut dyn Read>,
    left: u64,
}

impl Source<'_> {
    fn claim(&mut self, count: u64) -> Result<usize> {
        self.left = self.left.checked_sub(count).ok_or_else(|| damaged("it ends too soon"))?;
        Ok(usize::try_from(count).unwrap_or(usize::MAX))
    }

    fn word<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut word = [0; N];
        self.claim(N as u64)?;
        self.bytes.read_exact(&mut word).map_err(Error::foreign)?;
        Ok(word)
    }

    fn buffer(&mut self, length: u64, checksum: &mut Hasher) -> Result<Buffer> {
        let mut buffer = Buffer::new(self.claim(length)?)?;
        for piece in buffer.chunks_mut(PIECE) {
            self.bytes.read_exact(piece).map_err(Error::foreign)?;
            checksum.update(piece);
        }
        Ok(buffer)
    }

    fn array(&mut self, layout: &Layout, checksum: &mut Hasher) -> Result<Arc<Array>> {
        let Layout { dtype, shape } = layout;
        let dtype = super::records::dtype(dtype)?;
        let length = Array::bytes_needed(dtype, shape).map_or(u64::MAX, |length| length as u64);
        let buffer = self.buffer(length, checksum)?;
        if dtype == DType::Bool && buffer.iter().fold(0, |bits, byte| bits | byte) > 1 {
            return Err(damaged("a boolean is neither 0 nor 1"));
        }
        Array::from_buffer(dtype, shape, buffer).map(Arc::new)
    }

    fn verify(&mut self, checksum: Hasher, part: &str) -> Result<()> {
        if u32::from_le_bytes(self.word()?) == checksum.finalize() {
            return Ok(());
        }
        Err(damaged(&format!("the checksum of its {part} is wrong")))
    }
}
