//! The size algebra against brute-force evaluation.

use dimwise_shape::{Bounds, Condition, Facts, Requirements, Size, Symbol, rules};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Debug)]
enum Expr {
    Int(i64),
    Symbol(usize),
    Binary(char, Box<Expr>, Box<Expr>),
}

/// `n` and `m` are lengths, `k` is at most `n`, and `i` has any sign.
fn symbols() -> [Size; 4] {
    let n = Size::named("n");
    let k = Symbol::fresh("k", Bounds::LENGTH, Some(n.clone()), None);
    [n, Size::named("m"), k.into(), Symbol::bounded("i", Bounds::ANY).into()]
}

fn bindings() -> impl Iterator<Item = [i64; 4]> {
    [0, 1, 2, 3, 4, 7, 12, 61].into_iter().flat_map(|n| {
        [0, 1, 2, 5, 30].into_iter().flat_map(move |m| {
            [(0, -9), (n / 2, -1), (n, 0), (n.min(1), 4)].map(|(k, i)| [n, m, k, i])
        })
    })
}

fn lookup(values: [i64; 4]) -> impl Fn(&Symbol) -> Option<i64> {
    move |symbol| "nmki".find(symbol.name()).map(|at| values[at])
}

impl Expr {
    fn size(&self) -> Size {
        match self {
            Expr::Int(value) => (*value).into(),
            Expr::Symbol(at) => symbols()[*at].clone(),
            Expr::Binary(op, a, b) => match (op, a.size(), b.size()) {
                ('+', a, b) => a + b,
                ('-', a, b) => a - b,
                ('*', a, b) => a * b,
                ('/', a, b) => a.floor_div(b),
                ('%', a, b) => a.modulo(b),
                ('<', a, b) => a.min(b),
                (_, a, b) => a.max(b),
            },
        }
    }

    fn value(&self, values: [i64; 4]) -> Option<i64> {
        let Expr::Binary(op, a, b) = self else {
            return self.size().eval(&lookup(values));
        };
        let (a, b) = (a.value(values)?, b.value(values)?);
        let quotient = (b != 0).then(|| (a as f64 / b as f64).floor() as i64);
        let result = match op {
            '+' => a + b,
            '-' => a - b,
            '*' => a * b,
            '/' => quotient?,
            '%' => a - b * quotient?,
            '<' => a.min(b),
            _ => a.max(b),
        };
        (result.abs() < 1 << 30).then_some(result)
    }
}

fn expr() -> impl Strategy<Value = Expr> {
    let leaf = prop_oneof![(-4..9i64).prop_map(Expr::Int), (0..4usize).prop_map(Expr::Symbol)];
    leaf.prop_recursive(5, 24, 2, |inner| {
        let op = prop::sample::select(vec!['+', '+', '-', '-', '*', '/', '%', '<', '>']);
        let right = prop_oneof![inner.clone(), (1..7i64).prop_map(Expr::Int)];
        (op, inner, right).prop_map(|(op, a, b)| Expr::Binary(op, a.into(), b.into()))
    })
}

fn config() -> ProptestConfig {
    let base = ProptestConfig::with_cases(1000);
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..base }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn simplifying_keeps_the_value_within_its_bounds(expr in expr()) {
        let size = expr.size();
        let Bounds { min, max } = size.bounds();
        for values in bindings() {
            let Some(expected) = expr.value(values) else { continue };
            prop_assert_eq!(size.eval(&lookup(values)), Some(expected), "{} at {:?}", size, values);
            prop_assert!(min <= expected && expected <= max, "{size} at {values:?}");
            let substituted = size.substitute(&|symbol| lookup(values)(symbol).map(Size::from));
            prop_assert_eq!(substituted.as_int(), Some(expected));
        }
    }

    #[test]
    fn decisions_hold_for_every_value(a in expr(), b in expr()) {
        let conditions = [Condition::Equal, Condition::AtMost, Condition::Divisible];
        let decided = conditions.map(|condition| condition(a.size(), b.size()).decide());
        for values in bindings() {
            let (Some(a), Some(b)) = (a.value(values), b.value(values)) else { continue };
            for (decided, truth) in decided.iter().zip([a == b, a <= b, b != 0 && a % b == 0]) {
                prop_assert!(decided.is_none_or(|claim| claim == truth), "at {values:?}");
            }
        }
    }

    #[test]
    fn facts_hold_wherever_their_conditions_do(
        given in prop::collection::vec((0..3usize, expr(), expr()), 1..4),
        a in expr(),
        b in expr(),
    ) {
        let kinds = [Condition::Equal, Condition::AtMost, Condition::Divisible];
        let (mut facts, mut left): (_, Vec<_>) = (Facts::default(), bindings().collect());
        left.retain(|&values| given.iter().all(|(_, a, b)| a.value(values).and(b.value(values)).is_some()));
        for (kind, a, b) in &given {
            let condition = kinds[*kind](a.size(), b.size());
            let holds = |condition: &Condition, values| condition.eval(&lookup(values));
            let Some(stated) = facts.assume(&condition) else {
                prop_assert!(left.iter().all(|&values| holds(&condition, values) != Some(true)));
                continue;
            };
            for &values in &left {
                let is_stated = stated.iter().all(|it| holds(it, values) == Some(true));
                let expected = holds(&condition, values);
                prop_assert!(expected.is_none_or(|it| it == is_stated), "{condition}: {stated:?}");
            }
            left.retain(|&values| holds(&condition, values) == Some(true));
        }
        let (simplified, Bounds { min, max }) = (facts.simplify(&a.size()), facts.bounds(&a.size()));
        let decided = kinds.map(|kind| facts.decide(&kind(a.size(), b.size())));
        for values in left {
            let (Some(a), Some(b)) = (a.value(values), b.value(values)) else { continue };
            prop_assert_eq!(simplified.eval(&lookup(values)), Some(a));
            prop_assert!((min..=max).contains(&a));
            for (decided, truth) in decided.iter().zip([a == b, a <= b, b != 0 && a % b == 0]) {
                prop_assert!(decided.is_none_or(|claim| claim == truth), "at {values:?}");
            }
        }
    }

    #[test]
    fn slices_pick_what_python_picks(
        start in prop::option::of(expr()),
        stop in prop::option::of(expr()),
        step in prop_oneof![4 => (-3..4i64).prop_map(Expr::Int), 1 => Just(Expr::Symbol(3))],
    ) {
        let bounds = [&start, &stop].map(|bound| bound.as_ref().map(Expr::size));
        let [n, ..] = symbols();
        let needs = &mut Requirements::default();
        let Ok(span) = rules::slice(&n, bounds[0].as_ref(), bounds[1].as_ref(), &step.size(), needs)
        else {
            prop_assert!(step.size().is(0));
            return Ok(());
        };
        for values in bindings().filter(|_| span.length.is_valid()) {
            let value = |bound: &Option<Expr>| bound.as_ref().map(|bound| bound.value(values));
            let (start, stop, step) = (value(&start), value(&stop), step.value(values).unwrap());
            if start == Some(None) || stop == Some(None) || step == 0 {
                continue;
            }
            let eval = |size: &Size| size.eval(&lookup(values)).unwrap();
            let picked: Vec<_> =
                (0..eval(&span.length)).map(|at| eval(&span.start) + at * step).collect();
            prop_assert_eq!(picked, python_slice(values[0], start.flatten(), stop.flatten(), step));
        }
    }
}

fn python_slice(n: i64, start: Option<i64>, stop: Option<i64>, step: i64) -> Vec<i64> {
    let (low, high) = if step > 0 { (0, n) } else { (-1, n - 1) };
    let clamp = |at: i64| (if at < 0 { at + n } else { at }).clamp(low, high);
    let (first, last) = if step > 0 { (low, high) } else { (high, low) };
    let (start, stop) = (start.map_or(first, clamp), stop.map_or(last, clamp));
    (0..).map(|at| start + at * step).take_while(|at| (stop - at) * step > 0).collect()
}

fn sliced(length: &Size, start: Option<i64>, stop: Option<i64>, step: i64) -> Size {
    let (start, stop) = (start.map(Size::from), stop.map(Size::from));
    let needs = &mut Requirements::default();
    rules::slice(length, start.as_ref(), stop.as_ref(), &step.into(), needs).unwrap().length
}

#[test]
fn common_sizes_reach_their_simplest_form() {
    let [n, m, k, _] = symbols();
    let padded = &n + (Size::from(4) - n.modulo(4)).modulo(4);
    let cases = [
        (sliced(&n, None, None, 2), "(n + 1)//2"),
        (sliced(&n, Some(1), None, 2), "n//2"),
        (sliced(&n, None, None, -1), "n"),
        (sliced(&n, Some(-3), None, 1), "min(n, 3)"),
        (sliced(&n, Some(1), Some(-1), 1), "max(n - 2, 0)"),
        (sliced(&n, Some(i64::MIN), Some(i64::MAX), 1), "n"),
        (sliced(&n, None, Some(3), 1) + sliced(&n, Some(3), None, 1), "n"),
        (padded.clone(), "4*((n + 3)//4)"),
        (padded.min(&n), "n"),
        (k.min(&n), "k"),
        ((&n * &m * 24).floor_div(&n * 6), "4*m"),
        ((&n * 2).modulo(4), "2*(n % 2)"),
        (n.modulo(&m), "n % m"),
        (n.modulo(3).min(2), "n % 3"),
        (-n.floor_div(2), "-(n//2)"),
        (Size::from(5) - &n, "5 - n"),
    ];
    for (size, expected) in cases {
        assert_eq!(size.to_string(), expected);
    }
}

#[test]
fn long_chains_stay_small() {
    let n = Size::named("n");
    let trimmed = (0..5000).fold(n.clone(), |size, _| {
        sliced(&sliced(&size, Some(1), None, 1), None, Some(1_000_000), 1)
    });
    assert_eq!(trimmed.to_string(), "max(min(n - 5000, 995001), 0)");
    let halved = (0..60).fold(n.clone(), |size, _| (size + 2 - 3).floor_div(2) + 1);
    assert_eq!(halved, n.ceil_div(1i64 << 60));
}

#[test]
fn conditions_are_decided_where_they_can_be() {
    let [n, m, k, _] = symbols();
    assert_eq!(Condition::Equal(n.floor_div(2) + n.ceil_div(2), n.clone()).decide(), Some(true));
    assert_eq!(Condition::Equal(&n * 2, &m * 2 + 1).decide(), Some(false));
    assert_eq!(Condition::Equal(n.clone(), m.clone()).decide(), None);
    assert_eq!(Condition::AtMost(&n + 1, k).decide(), Some(false));
    assert_eq!(Condition::Divisible(&n * 6, 3.into()).decide(), Some(true));
    assert_eq!(Condition::Divisible(&n * &m, m).decide(), None);
}

#[test]
fn overflow_is_invalid_and_proves_nothing() {
    let huge = Size::named("n") * i64::MAX * 2;
    assert!(!huge.is_valid() && !(&huge * Size::ZERO).is_valid() && !huge.min(1).is_valid());
    assert_eq!(Condition::Equal(huge.clone(), huge).decide(), None);
}

#[test]
fn monotonic_sizes_are_solved() {
    let n = Size::named("n");
    let solved = |size: Size, target| size.solve(target).map(|(_, value)| value);
    assert_eq!(solved(&n * 2 + 1, 7), Some(3));
    assert_eq!(solved(&n * &n + &n, 30), Some(5));
    assert_eq!(solved(Size::from(9) - &n, 7), Some(2));
    assert_eq!(solved(n.floor_div(2), 7), None);
}

#[test]
fn facts_are_stated_plainly_and_can_be_forgotten() {
    let [n, m, ..] = symbols();
    let mut facts = Facts::default();
    let start = facts.mark();
    let mut assume = |condition| {
        let stated = facts.assume(&condition)?;
        Some(stated.iter().map(Condition::to_string).collect::<Vec<_>>().join(", "))
    };
    assert_eq!(assume(Condition::AtMost(1.into(), &n * &m)).unwrap(), "m >= 1, n >= 1");
    assert_eq!(assume(Condition::AtMost(n.floor_div(4), 9.into())).unwrap(), "n <= 39");
    assert_eq!(assume(Condition::Equal(m.ceil_div(2) * 2, m.clone())).unwrap(), "m % 2 == 0");
    assert_eq!(assume(Condition::Divisible(m.floor_div(2), 3.into())).unwrap(), "m % 6 == 0");
    assert_eq!(assume(Condition::AtMost(&n + 1, &n * &n * 2)).unwrap(), "");
    assert_eq!(assume(Condition::Equal(m.modulo(3), 1.into())), None);
    let halves = |size: &Size| (size - size.floor_div(2), size.ceil_div(2));
    let ((a, b), (c, d)) = (halves(&n), halves(&m));
    facts.forget_since(start);
    assert_eq!(facts.decide(&Condition::Equal(a * c, b * d)), Some(true));
    assert_eq!(facts.bounds(&n), Bounds::LENGTH);
}
