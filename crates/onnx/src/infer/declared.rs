//! What the file declares: the inputs' symbols, and annotations to lean on or to check.

use dimwise_shape::{Size, Symbol};
use rustc_hash::FxHashMap;

use super::Solver;
use crate::error::{Error, ErrorKind, Result};
use crate::expression::{Parsed, is_identifier, parse};
use crate::proto::{Declared, DeclaredDim, ValueId, ValueInfo};
use crate::report::{Diagnostic, NodeLabel, Requirement, Severity};
use crate::value::{Type, Value, is_resolved};

/// The meaning of the names in a model's dims.
#[derive(Default)]
pub struct Symbols<'m> {
    pub set: &'m [(&'m str, i64)],
    /// Every name that may be set, with its size.
    named: FxHashMap<String, Size>,
    parsed: Parsed<'m>,
    /// Names in annotations that say nothing in terms of the inputs.
    opaque: FxHashMap<&'m str, Size>,
    /// The declared spelling of each symbol that had to be renamed for use in expressions.
    pub spellings: FxHashMap<Size, String>,
}

fn each_name<'m>(declared: &Declared<'m>, visit: &mut impl FnMut(&'m str)) {
    match declared {
        Declared::Tensor(_, Some(dims)) => dims.iter().for_each(|dim| {
            if let DeclaredDim::Named(text) = dim {
                visit(text);
            }
        }),
        Declared::Sequence(inner) | Declared::Optional(inner) | Declared::Map(_, inner) => {
            each_name(inner, visit)
        }
        _ => {}
    }
}

/// The type that `declared` stands for. `length` is given each dim with its axis, and whether it
/// may differ between the items of a container.
fn convert<'m>(
    declared: &Declared<'m>,
    varies: bool,
    length: &mut dyn FnMut(DeclaredDim<'m>, usize, bool) -> Size,
) -> Type {
    match declared {
        Declared::Missing | Declared::Other => Type::Unknown,
        Declared::Tensor(dtype, dims) => {
            let shape = dims.as_ref().map(|dims| {
                dims.iter().enumerate().map(|(axis, &dim)| length(dim, axis, varies)).collect()
            });
            Type::Tensor(*dtype, shape)
        }
        Declared::Sequence(inner) => Type::sequence(convert(inner, true, length), Size::INVALID),
        Declared::Optional(inner) => Type::Optional(convert(inner, varies, length).into(), None),
        Declared::Map(key, inner) => Type::Map(*key, convert(inner, true, length).into()),
    }
}

/// A declared type without the dims that have names.
pub fn fixed_part(declared: &Declared<'_>) -> Type {
    convert(declared, false, &mut |dim, _, _| match dim {
        DeclaredDim::Fixed(length) => length.into(),
        _ => Size::INVALID,
    })
}

impl<'m> Symbols<'m> {
    pub fn new(
        inputs: &[ValueInfo<'m>],
        outputs: &[ValueInfo<'m>],
        set: &'m [(&'m str, i64)],
        solver: &mut Solver<'m>,
    ) -> Self {
        let mut symbols = Self { set, ..Self::default() };
        let mut unfit = Vec::new();
        for input in inputs {
            each_name(&input.declared, &mut |text| match () {
                () if symbols.named.contains_key(text) => {}
                () if is_identifier(text) => _ = symbols.define(text, text),
                () => unfit.push(text),
            });
        }
        solver.taken_names.extend(symbols.named.keys().cloned());
        outputs.iter().for_each(|output| {
            each_name(&output.declared, &mut |text| _ = solver.taken_names.insert(text.into()))
        });
        for text in unfit {
            symbols.define_unfit(text, solver);
        }
        symbols
    }

    fn set_value(&self, name: &str) -> Option<Size> {
        self.set.iter().rfind(|(key, _)| *key == name).map(|(_, value)| Size::from(*value))
    }

    fn define(&mut self, text: &str, name: &str) -> Size {
        let size = self
            .set_value(text)
            .or_else(|| self.set_value(name))
            .unwrap_or_else(|| Size::named(name));
        self.named.extend([text, name].map(|key| (key.into(), size.clone())));
        size
    }

    /// Gives a meaning to an input's dim whose name is no identifier.
    fn define_unfit(&mut self, text: &'m str, solver: &mut Solver<'m>) {
        if self.named.contains_key(text) {
            return;
        }
        // Exporters write `past + 1` for a mask whose length is `past + seq`, so a symbol plus a
        // number is not taken at its word.
        let unset = parse(
            text,
            &|name| self.named.contains_key(name).then(|| Size::named(name)),
            &mut Parsed::default(),
        );
        let is_offset = |size: &Size| matches!(&size.symbols()[..], [symbol] if (size - Size::from(symbol.clone())).as_int().is_some_and(|offset| offset > 0));
        let is_trusted =
            unset.is_some_and(|size| !is_offset(&size)) && self.set_value(text).is_none();
        let meaning = parse(text, &|name| self.named.get(name).cloned(), &mut Parsed::default());
        if let Some(size) = meaning.filter(|size| is_trusted && size.bounds().max >= 0) {
            self.named.insert(text.into(), size);
            return;
        }
        let name = solver.unique_name(text);
        let size = self.define(text, &name);
        if size.as_int().is_none() {
            solver.report(
                Severity::Note,
                format!("the dim {text:?} is called {name} in expressions"),
            );
            self.spellings.insert(size, text.into());
        }
    }

    /// The type of a graph input, with a new symbol for each dim that has no name.
    pub fn input_type(&mut self, input: &ValueInfo<'m>, solver: &mut Solver<'m>) -> Type {
        convert(&input.declared, false, &mut |dim, axis, varies| match dim {
            DeclaredDim::Fixed(length) => length.into(),
            DeclaredDim::Named(text) => self.named[text].clone(),
            DeclaredDim::Unnamed if varies => Size::INVALID,
            DeclaredDim::Unnamed => {
                let name =
                    solver.unique_name(&format!("{}_dim{axis}", solver.names[input.id.index()]));
                self.define(&name, &name)
            }
        })
    }

    /// Refuses sizes that the caller set but no input has.
    pub fn check_set(&self) -> Result<()> {
        let usage = |message| Err(Error::new(ErrorKind::Usage, message));
        for (name, value) in self.set {
            if !self.named.contains_key(*name) {
                let mut known: Vec<_> = self.named.keys().collect();
                known.sort();
                return usage(format!(
                    "no input has a dim named {name:?}; the model's dims are {known:?}"
                ));
            }
            if self.set.iter().any(|(other, size)| other == name && size != value) {
                return usage(format!("the dim {name:?} is set to two different sizes"));
            }
            if *value < 0 {
                return usage(format!("the size of {name:?} may not be negative, but is {value}"));
            }
        }
        Ok(())
    }

    /// What a declared dim says in terms of the inputs' sizes.
    fn meaning(&mut self, dim: DeclaredDim<'m>) -> Option<Size> {
        match dim {
            DeclaredDim::Unnamed => None,
            DeclaredDim::Fixed(length) => Some(length.into()),
            DeclaredDim::Named(text) => {
                parse(text, &|name| self.named.get(name).cloned(), &mut self.parsed)
            }
        }
    }

    /// The declared type, with an invalid size for each dim that says nothing of the inputs.
    pub fn stated_type(&mut self, declared: &Declared<'m>) -> Type {
        convert(declared, false, &mut |dim, _, _| self.meaning(dim).unwrap_or(Size::INVALID))
    }

    /// Whether an annotation says nothing other than `ty`: the usual case, which needs no allocation.
    pub fn agrees(
        &mut self,
        declared: &Declared<'m>,
        ty: &Type,
        is_judged: impl Fn(&Size) -> bool,
    ) -> bool {
        let (Declared::Tensor(dtype, dims), Type::Tensor(actual, Some(shape))) = (declared, ty)
        else {
            return false;
        };
        let mut is_same = |(&dim, length): (_, &Size)| {
            !is_judged(length) || self.meaning(dim).is_none_or(|stated| stated == *length)
        };
        dtype == actual
            && dims.as_ref().is_none_or(|dims| {
                dims.len() == shape.len() && dims.iter().zip(&**shape).all(&mut is_same)
            })
    }

    /// Fills what is not known of `ty` from its annotation.
    pub fn fill(&mut self, ty: &mut Type, declared: &Declared<'m>, solver: &mut Solver<'m>) {
        if let Type::Tensor(dtype, Some(shape)) = ty {
            let Type::Tensor(stated_dtype, stated) = self.stated_type(declared) else { return };
            *dtype = dtype.or(stated_dtype);
            if let Some(stated) = stated.filter(|stated| stated.len() == shape.len()) {
                let better = |(ours, theirs): (&Size, &Size)| {
                    if is_resolved(ours) || !theirs.is_valid() || theirs.bounds().max < 0 {
                        ours
                    } else {
                        theirs
                    }
                    .clone()
                };
                *shape = shape.iter().zip(&*stated).map(better).collect();
            }
            return;
        }
        let stated =
            convert(declared, false, &mut |dim, _, varies| match (self.meaning(dim), dim) {
                (Some(size), _) if size.bounds().max >= 0 => size,
                (None, DeclaredDim::Named(text)) if !varies => self
                    .opaque
                    .entry(text)
                    .or_insert_with(|| solver.unknown_named(text, None))
                    .clone(),
                _ => Size::INVALID,
            });
        match (&*ty, stated) {
            (Type::Tensor(dtype, _), Type::Tensor(stated_dtype, shape)) => {
                *ty = Type::Tensor(dtype.or(stated_dtype), shape)
            }
            (Type::Unknown | Type::Tensor(None, _), stated) => *ty = stated,
            _ => {}
        }
    }
}

/// An annotation that does not say exactly what was inferred.
pub struct Doubt {
    pub id: ValueId,
    pub stated: Type,
    pub node: Option<NodeLabel>,
}

/// How `stated` compares with `inferred`, given a way to compare two lengths.
pub fn mismatch(
    stated: &Type,
    inferred: &Type,
    compare: &mut dyn FnMut(&Size, &Size) -> Option<Severity>,
) -> Option<Severity> {
    match (stated, inferred) {
        (Type::Unknown, _) | (_, Type::Unknown | Type::Tensor(None, None)) => None,
        (Type::Tensor(Some(a), _), Type::Tensor(Some(b), _)) if a != b => Some(Severity::Error),
        (Type::Tensor(_, Some(a)), Type::Tensor(_, Some(b))) if a.len() != b.len() => {
            Some(Severity::Error)
        }
        (Type::Tensor(_, Some(a)), Type::Tensor(_, Some(b))) => {
            let pairs = a.iter().zip(&**b).filter(|(a, b)| a != b && a.is_valid() && b.is_valid());
            pairs.filter_map(|(a, b)| compare(a, b)).max()
        }
        (Type::Tensor(..), Type::Tensor(..)) => None,
        (Type::Sequence(a), Type::Sequence(b)) => mismatch(&a.element, &b.element, compare),
        (Type::Optional(a, _), Type::Optional(b, _)) | (Type::Map(_, a), Type::Map(_, b)) => {
            mismatch(a, b, compare)
        }
        // Runtimes pass an optional that is there as the value itself.
        (Type::Optional(a, _), b) => mismatch(a, b, compare),
        (a, Type::Optional(b, _)) => mismatch(a, b, compare),
        _ => Some(Severity::Error),
    }
}

/// Reports the annotations that are false for all sizes, or for some that meet the requirements,
/// and gives their values, each with the axes that are false.
pub fn judge(
    doubts: Vec<Doubt>,
    values: &[Value],
    requirements: &[Requirement],
    solver: &mut Solver<'_>,
) -> FxHashMap<ValueId, Vec<usize>> {
    let (mut verdicts, mut refuted) = (FxHashMap::default(), FxHashMap::default());
    for Doubt { id, stated, node } in doubts {
        let inferred = &values[id.index()].ty;
        let mut compare = |a: &Size, b: &Size| {
            *verdicts.entry((a.clone(), b.clone())).or_insert_with(|| match solver.is_equal(a, b) {
                Some(is_equal) => (!is_equal).then_some(Severity::Error),
                None => can_differ(a, b, requirements, solver).then_some(Severity::Warning),
            })
        };
        let Some(severity) = mismatch(&stated, inferred, &mut compare) else { continue };
        let [declared, actual] =
            [&stated, inferred].map(|ty| ty.innermost().shape().map_or(&[][..], |shape| shape));
        let pairs = declared.iter().zip(actual).enumerate();
        let false_axes = pairs.filter(|(_, (a, b))| a.is_valid() && compare(a, b).is_some());
        refuted.insert(id, false_axes.map(|(axis, _)| axis).collect());
        let extent =
            if severity == Severity::Error { "" } else { ", which differs for some sizes" };
        let message = format!(
            "{:?} is declared as {stated} but is {inferred}{extent}",
            solver.names[id.index()]
        );
        solver.diagnostics.push(Diagnostic { severity, node, message });
    }
    refuted
}

/// Looks for sizes that meet the requirements and tell `a` from `b`.
fn can_differ(a: &Size, b: &Size, requirements: &[Requirement], solver: &mut Solver<'_>) -> bool {
    let mut symbols = a.symbols();
    symbols.extend(b.symbols());
    symbols.extend(
        requirements
            .iter()
            .flat_map(|r| &r.any_of)
            .flat_map(|c| c.operands())
            .flat_map(Size::symbols),
    );
    symbols.sort();
    symbols.dedup();
    let solutions: Vec<_> =
        symbols.iter().map(|symbol| solver.facts.simplify(&symbol.clone().into())).collect();
    let bounds: Vec<_> =
        symbols.iter().map(|symbol| solver.facts.bounds(&symbol.clone().into())).collect();
    let trials = [(1, 1), (1, 0), (37, 1), (64, 1), (224, 1), (224, 0)];
    is_resolved(b)
        && trials.into_iter().any(|(scale, spread)| {
            let free = |symbol: &Symbol| {
                let at = symbols.binary_search(symbol).ok()?;
                Some((scale * (2 + spread * at as i64)).max(bounds[at].min).min(bounds[at].max))
            };
            let value_of =
                |symbol: &Symbol| solutions[symbols.binary_search(symbol).ok()?].eval(&free);
            requirements.iter().all(|requirement| requirement.holds(&value_of) == Some(true))
                && a.eval(&value_of).zip(b.eval(&value_of)).is_some_and(|(a, b)| a != b)
        })
}
