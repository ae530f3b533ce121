//! Sums and triangular factors of constant data, group by group.

/// The rows of a table, each in one of `count` groups.
pub(super) struct Groups<'a> {
    /// The group of each row, or `None` if there is one group.
    pub of_row: Option<&'a [i64]>,
    pub count: usize,
}

impl Groups<'_> {
    fn of(&self, row: usize) -> usize {
        self.of_row.map_or(0, |groups| groups[row] as usize)
    }

    /// The sum of each group's terms, with the rounding of each addition carried along.
    pub fn sums(&self, terms: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sums = vec![(0.0, 0.0); self.count];
        for (row, term) in terms.enumerate() {
            let (sum, lost) = &mut sums[self.of(row)];
            let next: f64 = *sum + term;
            let taken = next - *sum;
            *lost += (*sum - (next - taken)) + (term - taken);
            *sum = next;
        }
        sums.into_iter().map(|(sum, lost)| sum + lost).collect()
    }

    fn dots(&self, a: &[f64], b: &[f64]) -> Vec<f64> {
        self.sums(a.iter().zip(b).map(|(a, b)| a * b))
    }

    /// The `R` of each group's QR factorisation, by modified Gram-Schmidt: `R[i][j - i][group]`.
    ///
    /// `None` if the others explain a column so well that less than `least_left` of its norm is left.
    pub fn factor(
        &self,
        mut columns: Vec<Vec<f64>>,
        least_left: f64,
    ) -> Option<Vec<Vec<Vec<f64>>>> {
        let wholes: Vec<f64> = columns.iter().map(|x| x.iter().map(|x| x * x).sum()).collect();
        let mut rows = Vec::new();
        for whole in wholes {
            let mut unit = columns.remove(0);
            let squares = self.dots(&unit, &unit);
            if squares.iter().sum::<f64>() < least_left * least_left * whole {
                return None;
            }
            let norms: Vec<f64> = squares.iter().map(|square| square.sqrt()).collect();
            for (row, x) in unit.iter_mut().enumerate() {
                let norm = norms[self.of(row)];
                *x = if norm > 0.0 { *x / norm } else { 0.0 };
            }
            let mut entries = vec![norms];
            for later in &mut columns {
                let along = self.dots(&unit, later);
                for (row, (x, unit)) in later.iter_mut().zip(&unit).enumerate() {
                    *x -= along[self.of(row)] * unit;
                }
                entries.push(along);
            }
            rows.push(entries);
        }
        Some(rows)
    }
}
