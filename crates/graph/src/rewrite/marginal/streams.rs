//! Finds all that uses each key of a graph.

use std::sync::Arc;

use dimwise_scalar::DType;

use crate::ops::{Draw, Key, Op};
use crate::random::Family;
use crate::{Graph, NodeMap, Selection, Tensor};

const WHOLE: &str = "all of it is used";
const SPELLED_OUT: &str = "its random numbers have another user, such as a gradient or a loop";

/// The name of a generator, and the number of one of its streams.
pub(super) type Name = (Arc<str>, u64);

pub(super) fn name(key: &Key) -> Name {
    (key.generator.clone(), key.stream)
}

/// The draws that have one key, and their users.
pub(super) struct Stream {
    pub key: Name,
    pub family: Family,
    /// There is at least one.
    pub copies: Vec<Tensor>,
    pub users: Vec<User>,
    /// What else uses the draws or their key, if anything does.
    pub obstacle: Option<&'static str>,
}

/// A selection from a draw.
pub(super) struct User {
    pub node: Tensor,
    pub draw: Tensor,
    pub selection: Selection,
}

#[derive(Default)]
struct Uses {
    copies: Vec<Tensor>,
    users: Vec<User>,
    obstacle: Option<&'static str>,
}

/// The streams of `graph` that draw vectors or matrices, those nearest to the inputs first.
pub(super) fn of(graph: &Graph) -> Vec<Stream> {
    let mut keys: Vec<(&Key, Uses)> = Vec::new();
    // For a key, whatever is folded from it, and each draw that takes one: its place in `keys`.
    let (mut derived, mut drawn) = (NodeMap::<usize>::default(), NodeMap::<usize>::default());
    let mut order = Vec::new();
    for node in graph.nodes() {
        if let Op::Key(key) = node.op() {
            derived.insert(node.id(), keys.len());
            keys.push((key, Uses::default()));
        }
        for (at, input) in node.inputs().iter().enumerate() {
            if let Some(&number) = derived.get(&input.id()) {
                match node.op() {
                    Op::Draw(_) if at == 0 => {
                        drawn.insert(node.id(), number);
                        keys[number].1.copies.push(node.clone());
                        order.push(number);
                    }
                    Op::Map(_) | Op::Select(_) | Op::Reshape(_) if node.dtype() == DType::U64 => {
                        derived.insert(node.id(), number);
                    }
                    _ => keys[number].1.obstacle = Some(SPELLED_OUT),
                }
            } else if let Some(&number) = drawn.get(&input.id()) {
                let uses = &mut keys[number].1;
                match Selection::of(node).filter(|_| at == 0) {
                    Some((draw, selection)) => {
                        uses.users.push(User { node: node.clone(), draw: draw.clone(), selection })
                    }
                    None => uses.obstacle = uses.obstacle.or(Some(WHOLE)),
                }
            }
        }
    }
    for number in graph.roots().filter_map(|root| drawn.get(&root.id())) {
        keys[*number].1.obstacle = Some(WHOLE);
    }
    let stream = |number: usize| {
        let Uses { copies, users, obstacle } = std::mem::take(&mut keys[number].1);
        let &Op::Draw(Draw(family)) = copies.first()?.op() else { return None };
        let key = name(keys[number].0);
        (family.0.support_rank > 0).then_some(Stream { key, family, copies, users, obstacle })
    };
    order.into_iter().filter_map(stream).collect()
}
