//! Every kernel at every level of this processor, against plain loops and scalar libraries.

mod copy;
mod lanes;
mod linalg;
mod map;
mod math;
mod random;
mod support;
mod tiles;
