//! Log-densities of draws.

use dimwise::{Tensor, random};

super::builders! {
    logp(draw: Tensor, value: Tensor) => random::logp(&draw, &value);
}
