//! The values of the symbols in one call.

use dimwise_shape::{Condition, Dim, ErrorKind, Size, Symbol, describe_shape, printable};
use rustc_hash::FxHashMap;

use crate::{Contract, Demand, Error, Lengths, Result, Site, Tensor};

/// What gave a symbol its value.
#[derive(Clone)]
enum Witness {
    Axis(Tensor, usize),
    Argument,
    Dim(Dim),
    Required(Site),
    Data,
}

/// A value for each symbol, and where it came from.
#[derive(Clone, Default)]
pub struct Bindings(FxHashMap<Symbol, (i64, Witness)>);

impl Bindings {
    /// The value of `size`, if all its symbols are bound and it does not overflow.
    pub fn get(&self, size: &Size) -> Option<i64> {
        size.as_int().or_else(|| size.eval(&|symbol| self.value_of(symbol)))
    }

    fn value_of(&self, symbol: &Symbol) -> Option<i64> {
        self.0.get(symbol).map(|(value, _)| *value)
    }

    /// The value of `size`.
    pub fn eval(&self, size: &Size) -> Result<i64> {
        self.get(size).ok_or_else(|| {
            let cause =
                format!("the size {size} overflows or divides by zero{}", self.explain([size]));
            Error::new(ErrorKind::Overflow, cause)
        })
    }

    /// The lengths of a tensor's axes.
    pub fn lengths(&self, tensor: &Tensor) -> Result<Lengths> {
        let length = |size: &Size| {
            usize::try_from(self.eval(size)?).map_err(|_| {
                Error::shape(format!("the length {size} is negative{}", self.explain([size])))
            })
        };
        tensor
            .ty()
            .sizes()
            .map(length)
            .collect::<Result<_>>()
            .map_err(|error| error.at(tensor.site()))
    }

    /// Binds a symbol whose value was just computed.
    pub fn measure(&mut self, symbol: &Symbol, value: i64) {
        self.0.insert(symbol.clone(), (value, Witness::Data));
    }

    fn is_bound(&self, size: &Size) -> bool {
        let mut bound = true;
        size.for_each_symbol(&mut |symbol| bound &= self.0.contains_key(symbol));
        bound
    }

    /// `, where n = 3 (axis 0 of x) and ...` for the symbols in `sizes`.
    fn explain<'a>(&self, sizes: impl IntoIterator<Item = &'a Size>) -> String {
        let mut facts: Vec<String> = Vec::new();
        for symbol in sizes.into_iter().flat_map(Size::symbols) {
            let Some((value, witness)) = self.0.get(&symbol) else { continue };
            let origin = match witness {
                Witness::Axis(input, at) => format!("axis {at} of {}", name_of(input)),
                Witness::Required(site) => format!("required by {site}"),
                Witness::Argument => "given in sizes".into(),
                Witness::Dim(dim) => format!("the declared length of dim {dim}"),
                Witness::Data => crate::measure::measured_by(&symbol)
                    .map_or("computed".into(), |value| format!("computed by {}", value.site())),
            };
            let fact = format!("{symbol} = {value} ({origin})");
            if !facts.contains(&fact) {
                facts.push(fact);
            }
        }
        if facts.is_empty() { String::new() } else { format!(", where {}", facts.join(" and ")) }
    }

    /// Checks a requirement, if all its symbols are bound.
    pub fn check(&self, Demand { requirement, site }: &Demand) -> Result<()> {
        let operands = requirement.condition.operands();
        if !operands.iter().all(|size| self.is_bound(size)) {
            return Ok(());
        }
        if requirement.condition.eval(&|symbol| self.value_of(symbol)) == Some(true) {
            return Ok(());
        }
        let worked_out =
            operands.iter().filter(|size| size.as_int().is_none() && size.as_symbol().is_none());
        let worked_out: String = worked_out
            .filter_map(|size| Some(format!(", so {size} = {}", self.get(size)?)))
            .collect();
        let message = format!("{}{}{worked_out}", requirement.error, self.explain(operands));
        Err(Error::new(requirement.error.kind, message).at(site))
    }

    /// Binds the one unknown symbol of two sizes that must be equal, if that determines it.
    fn equate(&mut self, a: &Size, b: &Size, witness: impl Fn() -> Witness) {
        for (known, other) in [(a, b), (b, a)] {
            if let Some(length) = self.get(known).filter(|&length| length >= 0) {
                self.solve(other, length, &witness);
            }
        }
    }

    /// Binds the one unknown symbol of `size`, if `size == target` determines it.
    fn solve(&mut self, size: &Size, target: i64, witness: impl FnOnce() -> Witness) {
        let solution = match size.as_symbol() {
            _ if self.is_bound(size) => None,
            Some(symbol) => Some((symbol.clone(), target)),
            None => size.substitute(&|symbol| self.value_of(symbol).map(Size::from)).solve(target),
        };
        if let Some((symbol, value)) = solution.filter(|(symbol, _)| !symbol.is_fresh()) {
            self.0.insert(symbol, (value, witness()));
        }
    }
}

fn name_of(input: &Tensor) -> impl std::fmt::Display {
    printable(input.name().unwrap_or_default())
}

impl Contract {
    /// Binds every symbol from the inputs' shapes and from `sizes`, and checks the requirements
    /// that do not depend on data.
    pub fn bind(&self, shapes: &[&[usize]], sizes: &[(&str, i64)]) -> Result<Bindings> {
        let mut bindings = Bindings::default();
        for (name, value) in sizes {
            if *value < 0 {
                return Err(Error::shape(format!(
                    "the size {} may not be {value}",
                    printable(name)
                )));
            }
            bindings.0.insert(Symbol::named(name), (*value, Witness::Argument));
        }
        let mut axes = Vec::new();
        for (input, shape) in self.inputs.iter().zip(shapes) {
            if shape.len() != input.rank() {
                let (name, shape) = (name_of(input), describe_shape(*shape));
                return Err(Error::shape(format!(
                    "{name} is declared as {}, but has shape {shape}",
                    input.ty()
                )));
            }
            axes.extend(shape.iter().enumerate().map(|(at, &length)| (input, at, length as i64)));
        }
        // A plain symbol is the best witness, and one solution may lead to the next.
        axes.sort_by_key(|(input, at, _)| input.axes()[*at].size().as_symbol().is_none());
        loop {
            let known = bindings.0.len();
            for &(input, at, length) in &axes {
                bindings
                    .solve(input.axes()[at].size(), length, || Witness::Axis(input.clone(), at));
            }
            for (dim, a, b) in &self.dim_lengths {
                bindings.equate(a, b, || Witness::Dim(dim.clone()));
            }
            // As a last resort, a symbol takes the only value that a requirement allows.
            for demand in &self.demands {
                if let (Condition::Equal(a, b), true) =
                    (&demand.requirement.condition, bindings.0.len() == known)
                {
                    bindings.equate(a, b, || Witness::Required(demand.site.clone()));
                }
            }
            if bindings.0.len() == known {
                break;
            }
        }
        for (input, at, length) in axes {
            check_axis(&bindings, input, at, length)?;
        }
        self.check_all_bound(&bindings)?;
        self.check(&bindings)?;
        Ok(bindings)
    }

    fn check_all_bound(&self, bindings: &Bindings) -> Result<()> {
        let unbound = self.symbols.iter().filter(|symbol| !bindings.0.contains_key(symbol));
        let unbound: Vec<String> = unbound.map(Symbol::to_string).collect();
        let Some(first) = unbound.first() else { return Ok(()) };
        Err(Error::shape(format!(
            "the inputs' shapes do not determine {}; give a value in sizes, as in sizes={{{first:?}: 10}}",
            unbound.join(" or ")
        )))
    }

    /// Checks every requirement whose symbols are bound.
    pub fn check(&self, bindings: &Bindings) -> Result<()> {
        for (dim, a, b) in &self.dim_lengths {
            if let Some((x, y)) = bindings.get(a).zip(bindings.get(b)).filter(|(x, y)| x != y) {
                return Err(Error::shape(format!(
                    "dim {dim} has lengths {x} and {y}{}",
                    bindings.explain([a, b])
                )));
            }
        }
        self.demands.iter().try_for_each(|demand| bindings.check(demand))
    }
}

fn check_axis(bindings: &Bindings, input: &Tensor, at: usize, length: i64) -> Result<()> {
    let (axis, name) = (&input.axes()[at], name_of(input));
    if !bindings.is_bound(axis.size()) || bindings.get(axis.size()) == Some(length) {
        return Ok(());
    }
    let solved_here = |symbol: &Symbol| matches!(&bindings.0[symbol].1, Witness::Axis(own, own_at) if own.id() == input.id() && *own_at == at);
    let reason = match axis.size().symbols().into_iter().find(solved_here) {
        Some(symbol) => format!(", which no whole number {symbol} gives"),
        None => bindings.explain([axis.size()]),
    };
    let message = format!(
        "axis {at} of {name} has length {length}, but is declared as {}{reason}",
        axis.describe()
    );
    Err(Error::shape(message).at(input.site()))
}
