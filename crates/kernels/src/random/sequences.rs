//! Draws whose entries depend on each other.

use dimwise_scalar::{DType, Sampler};
use rustc_hash::FxHashMap;

use super::function;
use crate::Level;
use crate::element::{Element, cast, cast_mut};
use crate::parallel::for_chunks;

/// About how many cells are shared out together, so that the samplers get long runs.
const BLOCK: usize = 2048;

/// One count to share out.
pub struct Share<'a> {
    /// The key of its stream.
    pub key: u64,
    /// Its position in the stream.
    pub position: i64,
    /// The count.
    pub count: i64,
    /// The weight of each cell.
    pub weights: &'a [u8],
}

/// Shares out each `row(i)` among `cells` cells, and writes their `int64` counts.
///
/// `float64` weights give multinomial counts, and `int64` ones hypergeometric counts.
pub fn partition<'a>(
    level: Level,
    dtype: DType,
    cells: usize,
    row: &(dyn Fn(usize) -> Share<'a> + Sync),
    out: &mut [u8],
    parallel: bool,
) {
    let rows = BLOCK.div_ceil(cells);
    // The levels of sums, and the counts, keys and positions that go with them.
    crate::halt::require_room(cells.saturating_mul(7 * size_of::<i64>()));
    for_chunks(out, rows * cells * size_of::<i64>(), parallel, &|block, out| {
        let out: &mut [i64] = cast_mut(out);
        let shares: Vec<Share> = (block * rows..).take(out.len() / cells).map(row).collect();
        // A sampler has no faults to report.
        let sample = |sampler, operands: &[&[u8]], out: &mut [i64]| {
            function(sampler)(level, operands, bytemuck::cast_slice_mut(out)).unwrap_or_default()
        };
        if dtype == DType::I64 {
            halve(&shares, out, |[keys, positions], counts, [left, right]: [&[i64]; 2], out| {
                let [left, right, counts] = [left, right, counts].map(bytemuck::cast_slice);
                sample(Sampler::Hypergeometric, &[keys, positions, left, right, counts], out);
            });
        } else {
            halve(&shares, out, |[keys, positions], counts, [left, right]: [&[f64]; 2], out| {
                // The lighter side is drawn, since a probability near 1 has lost its digits.
                let sides = left.iter().zip(right);
                let p: Vec<f64> = sides.clone().map(|(a, b)| a.min(*b) / (a + b)).collect();
                let (trials, p) = (bytemuck::cast_slice(counts), bytemuck::cast_slice(&p));
                sample(Sampler::Binomial, &[keys, positions, trials, p], out);
                for ((out, count), (a, b)) in out.iter_mut().zip(counts).zip(sides) {
                    *out = if a > b { count.wrapping_sub(*out) } else { *out };
                }
            });
        }
    });
}

/// Splits each count between two halves of its cells, and so on down. All the splits of one level
/// are independent, so even a single row fills the SIMD lanes, and no weight is ever subtracted.
///
/// `split` takes keys and positions, counts and the weights of both sides, and gives the left counts.
fn halve<T: Element>(
    shares: &[Share],
    out: &mut [i64],
    split: impl Fn([&[u8]; 2], &[i64], [&[T]; 2], &mut [i64]),
) {
    let (rows, cells) = (shares.len(), out.len() / shares.len());
    // Each level lists cell after cell, with all rows for each. Cell i is paired with the one that
    // is half the level further on, and a level of odd length leaves its middle cell alone.
    let column = |cell: usize| shares.iter().map(move |share| cast::<T>(share.weights)[cell]);
    let mut levels: Vec<Vec<T>> = vec![(0..cells).flat_map(column).collect()];
    while let Some(level) = levels.last().filter(|level| level.len() > rows) {
        let (left, right) = level.split_at((level.len() / rows).div_ceil(2) * rows);
        let mut sums = left.to_vec();
        sums.iter_mut().zip(right).for_each(|(sum, &weight)| *sum = sum.plus(weight));
        levels.push(sums);
    }
    let mut counts: Vec<i64> = shares.iter().map(|share| share.count).collect();
    let keys = shares.iter().map(|share| share.key).collect::<Vec<_>>().repeat(cells / 2);
    let (mut positions, mut lefts) = (Vec::new(), Vec::new());
    for level in levels.iter().rev().skip(1) {
        let (done, splits) = (counts.len(), level.len() - counts.len());
        positions.clear();
        for cell in done / rows..level.len() / rows {
            let place = |share: &Share| share.position.wrapping_mul(cells as i64);
            positions.extend(shares.iter().map(|share| place(share).wrapping_add(cell as i64)));
        }
        lefts.resize(splits, 0);
        let noise = [bytemuck::cast_slice(&keys[..splits]), bytemuck::cast_slice(&positions)];
        split(noise, &counts[..splits], [&level[..splits], &level[done..]], &mut lefts);
        for (at, &left) in lefts.iter().enumerate() {
            let whole = std::mem::replace(&mut counts[at], left);
            counts.push(whole.wrapping_sub(left));
        }
    }
    for (row, out) in out.chunks_exact_mut(cells).enumerate() {
        out.iter_mut().zip(counts[row..].iter().step_by(rows)).for_each(|(out, n)| *out = *n);
    }
}

/// For each row of `len` partners, the first entries of `0, 1, 2, ...` after each in turn has been
/// swapped with its partner. Of the later entries, only those that have moved are stored.
pub fn shuffle(len: usize, partners: &[i64], out: &mut [i64]) {
    let mut moved: FxHashMap<i64, i64> = FxHashMap::default();
    for (partners, out) in partners.chunks_exact(len).zip(out.chunks_exact_mut(len)) {
        moved.clear();
        out.iter_mut().zip(0..).for_each(|(out, at)| *out = at);
        for (at, &partner) in partners.iter().enumerate() {
            match usize::try_from(partner) {
                Ok(near) if near < len => out.swap(at, near),
                _ => std::mem::swap(&mut out[at], moved.entry(partner).or_insert(partner)),
            }
        }
    }
}
