//! The Rust interface, on models that are encoded here, and on damaged ones.

use dimwise_onnx::{ErrorKind, Model, Role};
use dimwise_shape::Size;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

fn int(number: u64, value: i64) -> Vec<u8> {
    [varint(number << 3), varint(value as u64)].concat()
}

fn field(number: u64, payload: impl AsRef<[u8]>) -> Vec<u8> {
    let payload = payload.as_ref();
    [&varint(number << 3 | 2), &varint(payload.len() as u64), payload].concat()
}

fn node(op: &str, inputs: &[&str], output: &str, attribute: Option<(&str, Vec<u8>)>) -> Vec<u8> {
    let inputs = inputs.iter().flat_map(|name| field(1, name)).collect();
    let attribute = attribute.map(|(name, value)| field(5, [field(1, name), value].concat()));
    field(1, [inputs, field(2, output), field(4, op), attribute.unwrap_or_default()].concat())
}

fn initializer(name: &str, dtype: i64, dims: &[i64], bytes: Vec<u8>) -> Vec<u8> {
    let dims = dims.iter().flat_map(|&dim| int(1, dim)).collect();
    field(5, [dims, int(2, dtype), field(8, name), field(9, bytes)].concat())
}

fn model(graph: Vec<u8>) -> Vec<u8> {
    [int(1, 10), field(7, graph), field(8, int(2, 20))].concat()
}

/// Multiplies `x: [n, 6]` by a `[6, width]` matrix, and halves the rows by a computed shape.
fn layer(width: i64) -> Vec<u8> {
    let shape = [field(1, field(2, "n")), field(1, int(1, 6))].concat();
    let input = [field(1, "x"), field(2, field(1, [int(1, 1), field(2, shape)].concat()))];
    let halves = [2, width / 2].into_iter().flat_map(i64::to_le_bytes).collect();
    let parts = [
        node("MatMul", &["x", "w"], "h", None),
        node("Shape", &["h"], "rows", Some(("end", int(3, 1)))),
        node("Concat", &["rows", "halves"], "target", Some(("axis", int(3, 0)))),
        node("Reshape", &["h", "target"], "y", None),
        initializer("w", 1, &[6, width], (0..24 * width).map(|at| at as u8 % 61).collect()),
        initializer("halves", 7, &[2], halves),
        field(11, input.concat()),
        field(12, field(1, "y")),
    ];
    model(parts.concat())
}

#[test]
fn shapes_are_sizes_of_the_shape_crate() {
    let model = Model::from_bytes(layer(4)).unwrap();
    let inference = model.infer(&[]).unwrap();
    let expected = [Size::named("n"), 2.into(), 2.into()];
    assert_eq!(inference.value("y").unwrap().shape().unwrap(), expected);
    assert_eq!(inference.resolved(), (4, 4));
    assert_eq!(inference.values().filter(|entry| entry.role == Role::Stored).count(), 2);
    assert_eq!(model.simplify(&[]).unwrap().nodes_after(), 2);
    assert_eq!(model.infer(&[("m", 1)]).err().unwrap().kind(), ErrorKind::Usage);
}

#[test]
fn a_large_file_reads_and_writes_like_its_bytes() {
    let (bytes, folder) = (layer(400_000), tempfile::tempdir().unwrap());
    let path = folder.path().join("model.onnx");
    std::fs::write(&path, &bytes).unwrap();
    Model::open(&path).unwrap().infer(&[]).unwrap().save(&path).unwrap();
    let expected = Model::from_bytes(bytes.clone()).unwrap().infer(&[]).unwrap().to_bytes();
    assert!(std::fs::read(&path).unwrap() == *expected.as_ref().unwrap());
    let copy = folder.path().join("copy.onnx");
    Model::open_to_save(&path).unwrap().infer(&[]).unwrap().save(&copy).unwrap();
    assert!(std::fs::read(&copy).unwrap() == expected.unwrap());
    std::fs::write(&path, &bytes[..bytes.len() - 100]).unwrap();
    assert_eq!(Model::open(&path).err().unwrap().kind(), ErrorKind::Invalid);
}

#[test]
fn deep_nesting_is_refused_before_the_stack_runs_out() {
    let nested = |depth| {
        let wrap = |graph, _| node("Wrap", &[], "y", Some(("body", field(6, graph))));
        Model::from_bytes(model((0..depth).fold(Vec::new(), wrap)))
    };
    assert_eq!(nested(64).unwrap().simplify(&[]).unwrap().nodes_before(), 64);
    assert_eq!(nested(3000).err().unwrap().to_string(), "subgraphs nest more than 64 deep");
    let ty = (0..3000).fold(Vec::new(), |inner, _| field(4, field(1, inner)));
    let error = Model::from_bytes(model(field(11, field(2, ty)))).err().unwrap();
    assert_eq!(error.to_string(), "types nest more than 64 deep");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(5000)
    })]

    #[test]
    fn what_is_written_for_a_damaged_model_can_be_read(
        edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut bytes = layer(2);
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        let Ok(model) = Model::from_bytes(bytes) else { return Ok(()) };
        let annotated = model.infer(&[]).and_then(|inference| inference.to_bytes());
        let simplified = model.simplify(&[]).and_then(|simplified| simplified.to_bytes());
        for written in annotated.into_iter().chain(simplified) {
            prop_assert_eq!(Model::from_bytes(written).err().map(|error| error.to_string()), None);
        }
    }
}
