//! Keeping the server's simplification of a very long OR linear.
//!
//! The server takes the arms of an OR off the front of a list, moving all the others each time, and
//! heeds no cancel meanwhile: a third of a second for 100,000 arms. It flattens nested ORs as it
//! goes, so we hand it the same arms in groups, and it makes the same flat OR of them.

use itertools::Itertools;

use crate::pg::{Expr, Request, Shape};

/// A statement with less text than this has no OR that is worth looking for.
const LEAST_BYTES: usize = 128 * 1024;

const ARMS_PER_GROUP: usize = 256;

#[inline]
pub fn fold_long_ors(request: Request) {
    if request.has_text_of(LEAST_BYTES) && crate::settings::arm_pruning() {
        request.levels(|node| match node.shape() {
            Shape::Or(arms) if arms.len() > 4 * ARMS_PER_GROUP => {
                node.set_arms(arms.iter().chunks(ARMS_PER_GROUP).into_iter().map(Expr::or));
            }
            _ => {}
        });
    }
}
