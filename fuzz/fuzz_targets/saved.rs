//! Any file with good checksums is refused, or gives a graph that rewrites and saves again.
//!
//! An input is the JSON of a file. The back end is left out, since it takes minutes to instrument:
//! `tests/test_saved_files.py` runs changed files on it.

#![no_main]

use std::sync::LazyLock;

use dimwise_graph::rewrite::{Log, lower};
use dimwise_graph::save::{Content, Encoded, Recipe, Structure};
use dimwise_graph::{Contract, Error, Graph};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use serde_json::Value;

const EDGES: [i64; 8] = [-1, 0, 1, 2, 64, 1 << 32, i64::MAX, i64::MIN];

/// The JSON of each output of the file that holds every op.
static SEEDS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let whole = Recipe::from_bytes(include_bytes!("../../tests/saved/v1-every-op.dw"), Ok).unwrap();
    let alone = whole.outputs.iter().map(|output| {
        let (outputs, structure) = (vec![output.clone()], Structure::Single);
        let file = bytes_of(Recipe { outputs, structure, ..whole.clone() });
        serde_json::Deserializer::from_slice(&file[20..]).into_iter().next().unwrap().unwrap()
    });
    alone.collect()
});

fn bytes_of(recipe: Recipe) -> Vec<u8> {
    let mut bytes = Vec::new();
    Encoded::new(&Content::Function(recipe)).unwrap().write_to(&mut bytes).unwrap();
    bytes
}

/// A file around `text`, with as many elements as it declares if they are few.
fn file_of(text: &[u8]) -> Vec<u8> {
    let document: Value = serde_json::from_slice(text).unwrap_or_default();
    let mut data = Vec::new();
    for array in document["arrays"].as_array().into_iter().flatten() {
        let bits = array["dtype"].as_str().unwrap_or("").trim_matches(char::is_alphabetic);
        let width = bits.parse::<usize>().unwrap_or(8).clamp(8, 64) / 8;
        let lengths = array["shape"].as_array().into_iter().flatten().filter_map(Value::as_u64);
        for at in 0..lengths.fold(1, u64::saturating_mul).min(256) {
            let element = (at + text.len() as u64) % if width == 1 { 2 } else { 5 };
            data.extend(&element.to_le_bytes()[..width]);
        }
    }
    let sum = |part| crc32fast::hash(part).to_le_bytes();
    let length = (text.len() as u64).to_le_bytes();
    [&b"\x89DIMWISE\x01\0\0\0"[..], &length, text, &sum(text), &data, &sum(&data)].concat()
}

fuzz_target!(|text: &[u8]| {
    let Ok(recipe) = Recipe::from_bytes(&file_of(text), Ok) else { return };
    let graph = Graph::new(&recipe.outputs);
    if Contract::new(&recipe.inputs, &graph).is_ok() {
        let no_folding = |_: &[_]| Err(Error::value("there is no back end"));
        let _ = lower(&graph, recipe.optimize, true, no_folding, &mut Log::default());
        let _ = graph.to_string();
        Recipe::from_bytes(&bytes_of(recipe), Ok).unwrap();
    }
});

/// The JSON pointer of everything within `value`.
fn pointers(value: &Value, own: String, all: &mut Vec<String>) {
    for (at, item) in value.as_array().into_iter().flatten().enumerate() {
        pointers(item, format!("{own}/{at}"), all);
    }
    for (key, item) in value.as_object().into_iter().flatten().filter(|(key, _)| *key != "site") {
        pointers(item, format!("{own}/{key}"), all);
    }
    all.push(own);
}

/// Changes one thing for another of its sort, which gets further than changing bytes.
fn mutate(document: &mut Value, rng: &mut fastrand::Rng) -> Option<()> {
    let donor = if rng.bool() { document.clone() } else { rng.choice(&*SEEDS)?.clone() };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    pointers(document, String::new(), &mut ours);
    pointers(&donor, String::new(), &mut theirs);
    let place = rng.choice(&ours)?;
    let role = |pointer: &str| pointer.replace(|c: char| c.is_ascii_digit(), "");
    let wanted = role(place);
    theirs.retain(|other| role(other) == wanted);
    match (document.pointer_mut(place)?, rng.u8(..4)) {
        (Value::Bool(flag), _) => *flag ^= true,
        (Value::Number(number), 0) => *number = rng.choice(EDGES)?.into(),
        (Value::Number(number), 1) => {
            *number = number.as_i64()?.wrapping_add(rng.i64(-3..4)).into()
        }
        (Value::Array(items), 0) => _ = items.pop(),
        (Value::Array(items), 1) => items.push(rng.choice(&*items)?.clone()),
        (Value::Array(items), 2) if items.len() < 8 => rng.shuffle(items),
        (value, _) => *value = donor.pointer(rng.choice(&theirs)?)?.clone(),
    }
    Some(())
}

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    let mut document = match (serde_json::from_slice::<Value>(&data[..size]), rng.u8(..32)) {
        (_, 0) => return fuzzer_mutate(data, size, max_size),
        (Ok(document), 2..) if document["entries"].is_array() => document,
        _ => SEEDS[rng.usize(..SEEDS.len())].clone(),
    };
    mutate(&mut document, &mut rng);
    let text = document.to_string();
    let length = text.len().min(max_size);
    data[..length].copy_from_slice(&text.as_bytes()[..length]);
    length
});
