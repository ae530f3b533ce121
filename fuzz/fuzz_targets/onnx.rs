//! Any bytes give an error or a result, and never panic; what is written can be read again.
//!
//! `python fuzz/onnx_seeds.py` gives it models of every operator to start from.

#![no_main]

use dimwise_onnx::Model;
use libfuzzer_sys::fuzz_target;

fuzz_target!(|bytes: &[u8]| {
    let Ok(model) = Model::from_bytes(bytes.to_vec()) else { return };
    let annotated = model.infer(&[]).and_then(|inference| {
        assert!(!inference.to_dot()?.contains(|c: char| c.is_control() && c != '\n'));
        inference.to_bytes()
    });
    let simplified = model.simplify(&[]).and_then(|simplified| simplified.to_bytes());
    for written in annotated.into_iter().chain(simplified) {
        if let Err(error) = Model::from_bytes(written) {
            panic!("what was written cannot be read: {error}");
        }
    }
});
