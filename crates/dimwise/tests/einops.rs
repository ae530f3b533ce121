//! Patterns from Rust, on tensors and on arrays.

use std::cell::Cell;

use dimwise::einops::eager::{self, Arranged};
use dimwise::einops::{Fold, Operation, Plan, einsum};
use dimwise::{
    ArrayView, Axis, DType, Dim, ErrorKind, Function, Result, Size, Type, copy_view, input, shape,
};
use dimwise_shape::einops::Cache;

const NUMBERS: [i32; 6] = [0, 1, 2, 3, 4, 5];

fn elements(view: &ArrayView) -> Result<Vec<i32>> {
    Ok(copy_view(view)?.elements()?.to_vec())
}

#[test]
fn only_a_merge_out_of_order_copies() -> Result<()> {
    let x = ArrayView::new(&[2, 3], &NUMBERS)?;
    let (view, copy) =
        (eager::rearrange(&x, "a b -> b a", &[])?, eager::rearrange(&x, "a b -> (b a)", &[])?);
    assert!(matches!((&view, &copy), (Arranged::View(_), Arranged::Owned(_))));
    assert_eq!(elements(&view.view())?, [0, 3, 1, 4, 2, 5]);
    assert_eq!(elements(&copy.view())?, [0, 3, 1, 4, 2, 5]);
    let repeated = eager::repeat(&x, "a b -> a (b r)", &[("r", 2)])?;
    assert_eq!(elements(&repeated.view())?[..7], [0, 0, 1, 1, 2, 2, 3]);
    Ok(())
}

#[test]
fn arrays_are_reduced_and_multiplied() -> Result<()> {
    let x = ArrayView::new(&[2, 3], &NUMBERS)?;
    assert_eq!(eager::reduce(&x, "a b -> b", Fold::Sum, &[])?.elements::<i64>()?, [3, 5, 7]);
    let gram = eager::einsum(&[x.clone(), x], "i k, j k -> i j", &[])?;
    assert_eq!(gram.elements::<i32>()?, [5, 14, 14, 50]);
    Ok(())
}

#[test]
fn unpacking_undoes_packing() -> Result<()> {
    let arrays = [ArrayView::new(&[2, 1, 3], &NUMBERS)?, ArrayView::new(&[2], &[8, 9])?];
    let (whole, packed) = eager::pack(&arrays, "b *")?;
    assert_eq!(whole.elements::<i32>()?, [0, 1, 2, 8, 3, 4, 5, 9]);
    for (piece, array) in eager::unpack(&whole.view(), &packed, "b *")?.iter().zip(&arrays) {
        assert_eq!(copy_view(piece)?, copy_view(array)?);
    }
    assert!(eager::unpack(&whole.view(), &[shape![Size::named("n")]], "b *").is_err());
    Ok(())
}

#[test]
fn a_view_outside_its_memory_is_refused() -> Result<()> {
    let x = ArrayView { offset: 1, ..ArrayView::new(&[2, 3], &NUMBERS)? };
    assert_eq!(eager::rearrange(&x, "a b -> b a", &[]).unwrap_err().kind(), ErrorKind::Value);
    Ok(())
}

#[test]
fn a_split_is_checked_at_the_call() -> Result<()> {
    let x = input("x", Type::new(DType::I32, shape![Size::named("n")]))?;
    let pair = Dim::sized("pair", 2);
    let sums = einsum(&[x.clone(), x.clone()], "(a p), (a p) -> p", &[("p", (&pair).into())])?;
    assert_eq!(sums.ty().to_string(), "int32[pair=2]");
    let f = Function::new(&[x], &[sums])?;
    assert_eq!(f.call(&[NUMBERS[..].into()])?[0].elements::<i32>()?, [20, 35]);
    assert_eq!(f.call(&[NUMBERS[1..].into()]).unwrap_err().kind(), ErrorKind::Shape);
    Ok(())
}

#[test]
fn a_chain_is_multiplied_in_the_cheapest_order() -> Result<()> {
    // The textbook chain, whose best order is (A (B C)) ((D E) F).
    let lengths = [30, 35, 15, 5, 10, 20, 25].map(Axis::from);
    let operands: Vec<&[Axis]> = lengths.windows(2).collect();
    let plan = Plan::new(Operation::Subscripts, "ab,bc,cd,de,ef,fg", &operands, &[])?;
    let pairs: Vec<_> = plan.contractions().iter().map(|step| step.operands).collect();
    assert_eq!(pairs, [[1, 2], [0, 6], [3, 4], [8, 5], [7, 9]]);
    Ok(())
}

#[test]
fn the_cache_keeps_what_is_used_and_forgets_the_rest() {
    let (cache, made) = (Cache::new(8), Cell::new(0));
    let get = |key: i32| *cache.get(key, || Ok::<_, ()>(made.replace(made.get() + 1))).unwrap();
    assert_eq!([get(0), get(1)], [0, 1]);
    for key in 2..100 {
        assert_eq!([get(key), get(0)], [key, 0]);
    }
    assert_eq!(get(1), 100);
}
