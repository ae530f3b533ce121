//! Functions in files. A file holds the graph as it was built, and loading compiles it anew.

use std::path::Path;

use dimwise_graph::Result;
use dimwise_graph::save::{Content, Encoded, Recipe, Structure};

use crate::{Function, Options};

impl Function {
    /// Writes the function to a file, whole or not at all. Callbacks cannot be saved.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Encoded::new(&Content::Function(self.recipe()))?.save(path.as_ref())
    }

    /// Reads a file that was saved from Rust or Python, checks it, and compiles it for this machine.
    ///
    /// Where the file cannot be read, the error's `source` is an [`std::io::Error`].
    pub fn load(path: impl AsRef<Path>) -> Result<Function> {
        Recipe::load(path.as_ref(), Function::from_recipe)
    }

    /// The bytes that [`Function::save`] writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let encoded = Encoded::new(&Content::Function(self.recipe()))?;
        let mut bytes = Vec::with_capacity(encoded.length());
        encoded.write_to(&mut bytes)?;
        Ok(bytes)
    }

    /// As [`Function::load`], from the bytes of a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Function> {
        Recipe::from_bytes(bytes, Function::from_recipe)
    }

    /// How the outputs belong together. It is a list, unless it was set or loaded.
    pub fn structure(&self) -> &Structure {
        &self.structure
    }

    /// The same function, whose outputs are saved with this structure.
    pub fn with_structure(mut self, structure: Structure) -> Result<Function> {
        structure.check(self.outputs().len())?;
        self.structure = structure;
        Ok(self)
    }

    /// All that the function was compiled from.
    pub fn recipe(&self) -> Recipe {
        Recipe {
            inputs: self.contract.inputs().to_vec(),
            outputs: self.outputs().to_vec(),
            structure: self.structure.clone(),
            optimize: self.optimize,
        }
    }

    fn from_recipe(Recipe { inputs, outputs, structure, optimize }: Recipe) -> Result<Function> {
        let options = Options { optimize, ..Options::default() };
        Function::with_options(&inputs, &outputs, options)?.with_structure(structure)
    }
}
