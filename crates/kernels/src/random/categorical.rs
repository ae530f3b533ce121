//! Categories from uniform numbers, by inversion.

use bytemuck::cast_slice;
use dimwise_scalar::DType;

use crate::level::dispatch;
use crate::{Level, search_sorted};

/// How many rows are summed side by side, which hides the latency of each one's additions.
const ROWS: usize = 8;
/// Up to this many categories, comparing with every running total beats bisection.
const FEW: usize = 64;
/// The least number of starting points for each category, where there are enough draws to pay for them.
const GUIDES: usize = 4;
/// How many uniforms are looked up at once in one row.
const GROUP: usize = 64;

/// Picks categories by their chances, and checks those in the same pass.
#[derive(Debug)]
pub struct Categorizer {
    level: Level,
    len: usize,
    tolerance: f64,
    refusal: i64,
    totals: Vec<f64>,
}

impl Categorizer {
    /// For rows of `len` chances. A row gives `refusal` in place of a category if it has a
    /// negative chance, or its sum is not within `tolerance` of 1.
    pub fn new(level: Level, len: usize, tolerance: f64, refusal: i64) -> Categorizer {
        Categorizer { level, len, tolerance, refusal, totals: Vec::new() }
    }

    /// For each of `uniforms`, the number of running totals that are at most that share of the sum.
    /// `chances` holds one row for all of them, or one for each.
    pub fn run(&mut self, chances: &[f64], uniforms: &[f64], out: &mut [i64]) {
        let len = self.len;
        if chances.len() == len {
            return self.in_one_row(chances, uniforms, out);
        }
        let (groups, rest) = out.as_chunks_mut::<ROWS>();
        let done = groups.len() * ROWS;
        self.in_groups(chances, uniforms.as_chunks().0, groups);
        for (at, out) in (done..).zip(rest.chunks_mut(1)) {
            self.in_one_row(&chances[at * len..][..len], &uniforms[at..=at], out);
        }
    }

    fn in_one_row(&mut self, row: &[f64], uniforms: &[f64], out: &mut [i64]) {
        let mut sum = 0.0;
        self.totals.clear();
        self.totals.extend(row.iter().map(|chance| {
            sum += chance;
            sum
        }));
        if !is_near_one(sum, self.tolerance) || row.iter().any(|&chance| chance < 0.0) {
            return out.fill(self.refusal);
        }
        let totals = &self.totals[..];
        if row.len() > FEW && out.len() >= 4 * GUIDES * row.len() {
            return search_guided(totals, uniforms, out);
        }
        for (uniforms, out) in uniforms.chunks(GROUP).zip(out.chunks_mut(GROUP)) {
            let mut shares = [0.0; GROUP];
            shares.iter_mut().zip(uniforms).for_each(|(share, uniform)| *share = uniform * sum);
            if row.len() > FEW || out.len() < ROWS {
                search_sorted(
                    DType::F64,
                    cast_slice(totals),
                    cast_slice(&shares[..out.len()]),
                    true,
                    out,
                );
                continue;
            }
            let mut counts = [0; GROUP];
            dispatch!(self.level, _ => for &total in totals {
                for (count, &share) in counts.iter_mut().zip(&shares) {
                    *count += i64::from(total <= share);
                }
            });
            out.copy_from_slice(&counts[..out.len()]);
        }
    }

    fn in_groups(&mut self, chances: &[f64], uniforms: &[[f64; ROWS]], out: &mut [[i64; ROWS]]) {
        let Categorizer { level, len, tolerance, refusal, .. } = *self;
        if out.is_empty() {
            return;
        }
        if self.totals.len() < len * ROWS {
            self.totals = crate::halt::zeroed(len * ROWS);
        }
        let totals = &mut self.totals.as_chunks_mut::<ROWS>().0[..len];
        dispatch!(level, _ => {
            let groups = chances.chunks_exact(len * ROWS);
            for ((group, uniforms), out) in groups.zip(uniforms).zip(out) {
                for (lane, row) in group.chunks_exact(len).enumerate() {
                    totals.iter_mut().zip(row).for_each(|(column, &chance)| column[lane] = chance);
                }
                let (mut sums, mut least, mut counts) = ([0.0; ROWS], [0.0; ROWS], [0; ROWS]);
                for column in totals.iter_mut() {
                    for (lane, &chance) in column.iter().enumerate() {
                        sums[lane] += chance;
                        least[lane] = if chance < least[lane] { chance } else { least[lane] };
                    }
                    *column = sums;
                }
                for column in totals.iter() {
                    for lane in 0..ROWS {
                        counts[lane] += i64::from(column[lane] <= uniforms[lane] * sums[lane]);
                    }
                }
                for lane in 0..ROWS {
                    let is_valid = is_near_one(sums[lane], tolerance) & (least[lane] >= 0.0);
                    out[lane] = if is_valid { counts[lane] } else { refusal };
                }
            }
        });
    }
}

/// Starts each search at the answer for a round number just below its uniform (Chen and Asau, 1974).
fn search_guided(totals: &[f64], uniforms: &[f64], out: &mut [i64]) {
    let (sum, count) = (totals[totals.len() - 1], (GUIDES * totals.len()).next_power_of_two());
    let is_below = |at: usize, share: f64| totals.get(at).is_some_and(|&total| total <= share);
    let search = |mut at: usize, uniform: f64| {
        // Few searches take a second step, so only that one needs a branch.
        at += usize::from(is_below(at, uniform * sum));
        while is_below(at, uniform * sum) {
            at += 1;
        }
        at
    };
    let (mut guides, mut at) = (crate::halt::zeroed::<usize>(count), 0);
    for (step, guide) in guides.iter_mut().enumerate() {
        at = search(at, step as f64 / count as f64);
        *guide = at;
    }
    for (out, &uniform) in out.iter_mut().zip(uniforms) {
        let step = ((uniform * count as f64) as i64 as usize).min(count - 1);
        *out = search(guides[step], uniform) as i64;
    }
}

#[inline(always)]
fn is_near_one(sum: f64, tolerance: f64) -> bool {
    (sum - 1.0).abs() <= tolerance
}
