//! The order in which the operands of an `einsum` are multiplied.

use super::Plan;

/// Up to this many operands, every order is weighed. Beyond it, the best next pair is taken.
const MAX_EXHAUSTIVE: usize = 10;
/// What a symbol counts as. Lengths that are left open tend to be the long ones.
const GUESSED_LENGTH: i64 = 1000;

/// One product of two tensors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contraction {
    /// The two tensors. The operands are numbered first, and then the products as they are made.
    pub operands: [usize; 2],
    /// The words that the product keeps. It is summed over the rest.
    pub words: Vec<usize>,
}

impl Plan {
    /// The distinct words of an operand that the result or another operand has, in order.
    pub fn shared_words(&self, operand: usize) -> Vec<usize> {
        let others = self.inputs.iter().enumerate().filter(|(at, _)| *at != operand);
        let mut is_wanted = vec![false; self.axes.len()];
        let elsewhere = others.flat_map(|(_, groups)| groups).chain(&self.output).flatten();
        elsewhere.for_each(|&word| is_wanted[word] = true);
        let own = self.inputs[operand].iter().flatten().copied();
        own.filter(|&word| std::mem::take(&mut is_wanted[word])).collect()
    }

    /// A cheap order of products, for operands that are cut down to their shared words.
    pub fn contractions(&self) -> Vec<Contraction> {
        let count = self.inputs.len();
        let mut network = Network::new(self);
        if count <= MAX_EXHAUSTIVE {
            let splits = network.best_splits();
            network.follow(&splits, (1 << count) - 1);
        } else {
            let mut live: Vec<usize> = (0..count).collect();
            while let Some(pair) = network.best_pair(&live) {
                live.retain(|tensor| !pair.contains(tensor));
                live.push(network.contract(pair));
            }
        }
        network.steps
    }
}

struct Network {
    lengths: Vec<f64>,
    tensors: Vec<Vec<usize>>,
    /// How many live tensors have each word, counting the result.
    uses: Vec<usize>,
    steps: Vec<Contraction>,
}

impl Network {
    fn new(plan: &Plan) -> Network {
        let guess = |axis: &crate::Axis| {
            let length = axis.size().eval(&|symbol| {
                Some(GUESSED_LENGTH.min(symbol.bounds().max).max(symbol.bounds().min))
            });
            length.unwrap_or(GUESSED_LENGTH).max(1) as f64
        };
        let tensors: Vec<_> = (0..plan.inputs.len()).map(|at| plan.shared_words(at)).collect();
        let mut uses = vec![0; plan.axes.len()];
        tensors.iter().flatten().chain(&plan.kept()).for_each(|&word| uses[word] += 1);
        Network { lengths: plan.axes.iter().map(guess).collect(), tensors, uses, steps: Vec::new() }
    }

    fn size(&self, words: impl Iterator<Item = usize>) -> f64 {
        words.map(|word| self.lengths[word]).product()
    }

    /// The words that the product of a pair must keep.
    fn surviving(&self, pair: [usize; 2]) -> impl Iterator<Item = usize> {
        let [a, b] = pair.map(|at| &self.tensors[at]);
        let from_a = a.iter().filter(|&word| !b.contains(word) || self.uses[*word] > 2);
        from_a.chain(b.iter().filter(|word| !a.contains(word))).copied()
    }

    /// Records a product, and gives its number.
    fn contract(&mut self, operands: [usize; 2]) -> usize {
        let words: Vec<usize> = self.surviving(operands).collect();
        operands.iter().flat_map(|&at| &self.tensors[at]).for_each(|&word| self.uses[word] -= 1);
        words.iter().for_each(|&word| self.uses[word] += 1);
        self.tensors.push(words.clone());
        self.steps.push(Contraction { operands, words });
        self.tensors.len() - 1
    }

    /// The pair whose product frees the most memory, with outer products last.
    fn best_pair(&self, live: &[usize]) -> Option<[usize; 2]> {
        let own = |at: usize| self.size(self.tensors[at].iter().copied());
        let weigh = |[a, b]: [usize; 2]| {
            let is_outer = !self.tensors[a].iter().any(|word| self.tensors[b].contains(word));
            (is_outer, self.size(self.surviving([a, b])) - own(a) - own(b), [a, b])
        };
        let pairs = (0..live.len()).flat_map(|b| (0..b).map(move |a| [live[a], live[b]]));
        pairs.map(weigh).min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|best| best.2)
    }

    /// For each set of operands, as bits, the first of the two parts that it is cheapest to make
    /// it from. The cost is the number of multiplications.
    fn best_splits(&self) -> Vec<usize> {
        let count = self.tensors.len();
        // The operands that have each word. The result counts as one more, which no set holds.
        let mut holders = vec![0usize; self.lengths.len()];
        for (at, words) in self.tensors.iter().enumerate() {
            words.iter().for_each(|&word| holders[word] |= 1 << at);
        }
        for (holders, &uses) in holders.iter_mut().zip(&self.uses) {
            *holders |= usize::from(uses > holders.count_ones() as usize) << count;
        }
        let (mut costs, mut splits) = (vec![0.0; 1 << count], vec![0; 1 << count]);
        for set in (1..1usize << count).filter(|set| !set.is_power_of_two()) {
            // Each split is met once, with the set's first operand in the first part.
            let rest = set & (set - 1);
            let seconds = std::iter::successors(Some(rest), |part| {
                Some((part - 1) & rest).filter(|&p| p > 0)
            });
            let weigh = |second: usize| {
                let first = set ^ second;
                let leaves = |part: usize, word: usize| {
                    holders[word] & part != 0 && holders[word] & !part != 0
                };
                let words =
                    (0..holders.len()).filter(|&word| leaves(first, word) || leaves(second, word));
                (costs[first] + costs[second] + self.size(words), first)
            };
            let best = seconds.map(weigh).min_by(|a: &(f64, _), b| a.0.total_cmp(&b.0));
            (costs[set], splits[set]) = best.unwrap_or_default();
        }
        splits
    }

    /// Makes the product of a set of operands, and gives its number.
    fn follow(&mut self, splits: &[usize], set: usize) -> usize {
        if set.is_power_of_two() {
            return set.trailing_zeros() as usize;
        }
        let pair = [splits[set], set ^ splits[set]].map(|part| self.follow(splits, part));
        self.contract(pair)
    }
}
