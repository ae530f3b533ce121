use std::collections::BTreeMap;
use std::fmt;

/// A longer list would bury what it has to say.
const MAX_NOTES: usize = 40;

/// Which rewrites were done, and why some were declined.
#[derive(Clone, Debug, Default)]
pub struct Log {
    counts: BTreeMap<&'static str, usize>,
    notes: Vec<String>,
}

impl Log {
    pub(crate) fn count(&mut self, rewrite: &'static str) {
        *self.counts.entry(rewrite).or_default() += 1;
    }

    pub(crate) fn note(&mut self, note: impl FnOnce() -> String) {
        if self.notes.len() < MAX_NOTES {
            let note = note();
            // A phase that runs again says some things again.
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }
}

/// One line for each entry.
impl fmt::Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.counts.iter().try_for_each(|(rewrite, count)| writeln!(f, "{rewrite}: {count}"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}
