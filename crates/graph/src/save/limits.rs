//! What keeps a small file from standing for a huge graph. Saving and loading both hold to it.

use rustc_hash::FxHashMap;

use crate::control::Body;
use crate::ops::Op;
use crate::{Error, Result};

/// Messages repeat the names of dims and symbols many times over.
const MAX_NAME: usize = 1024;
/// A little above what closures may build, since derivatives and `vmap` add levels.
const MAX_DEPTH: usize = 20;
/// How many nodes bodies may come to when each is written out wherever it is used.
const FREE_COPIES: usize = 1 << 20;
/// How many more for each node of the file.
const COPIES_PER_NODE: usize = 64;

pub(super) fn checked_name(name: &str) -> Result<&str> {
    if name.len() <= MAX_NAME {
        return Ok(name);
    }
    Err(Error::value(format!("the name of a saved dim or size may have {MAX_NAME} bytes")))
}

/// Counts the nodes of bodies, which are saved once but compiled once for each use.
#[derive(Default)]
pub(super) struct Copies {
    /// Each body's nodes, with those of the bodies within it.
    weights: FxHashMap<Body, usize>,
    nodes: usize,
    spent: usize,
}

impl Copies {
    pub fn count_node(&mut self, op: &Op) -> Result<()> {
        self.nodes += 1;
        self.spend(self.weight_within(op))
    }

    pub fn count_body(&mut self, body: &Body) -> Result<()> {
        if body.depth() > MAX_DEPTH {
            return Err(Error::value(format!(
                "saved loops and branches may nest {MAX_DEPTH} deep"
            )));
        }
        let nodes = body.graph().nodes();
        let own = nodes.len() + body.outputs().len() + body.demands().len();
        let inner: usize = nodes.iter().map(|node| self.weight_within(node.op())).sum();
        self.weights.insert(body.clone(), own + inner);
        self.spend(own)
    }

    fn weight_within(&self, op: &Op) -> usize {
        op.bodies().iter().filter_map(|body| self.weights.get(body)).sum()
    }

    fn spend(&mut self, weight: usize) -> Result<()> {
        self.spent += weight;
        if self.spent <= FREE_COPIES + COPIES_PER_NODE * self.nodes {
            return Ok(());
        }
        Err(Error::value("it uses the same bodies of loops or branches too many times"))
    }
}
