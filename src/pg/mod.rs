//! Typed views of the server's structures, and the adapters through which the server calls us.
//!
//! This is the only module with unsafe code. A *view* is a `Copy` wrapper around a pointer into
//! the planner's memory context. Views are made only here, from pointers that the server handed
//! to a hook, and every structure that stores one is dropped when that run of the planner ends.
//! Nodes that we build are allocated in the current memory context, like the planner's own.

/// Defines a view of a server structure.
macro_rules! view {
    ($(#[$doc:meta])* $name:ident, $fields:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $name(pub(super) *mut $fields);

        #[allow(dead_code)]
        impl $name {
            pub(super) fn fields(&self) -> &$fields {
                // SAFETY: a view points at a live structure; see the module's comment.
                unsafe { &*self.0 }
            }

            pub(super) fn edit<R>(self, change: impl FnOnce(&mut $fields) -> R) -> R {
                // SAFETY: as above. The backend has one thread, and `change` only sets fields.
                change(unsafe { &mut *self.0 })
            }
        }

        impl $crate::pg::list::Item for $name {
            fn from_pointer(pointer: *mut std::ffi::c_void) -> Self {
                Self(pointer.cast())
            }

            fn pointer(self) -> *mut std::ffi::c_void {
                self.0.cast()
            }
        }
    };
}

// The border with the server: hooks, settings, errors, memory and versions.
mod compat;
#[cfg(feature = "pg18")]
mod explain_option;
mod functions;
mod guard;
pub mod guc;
mod hooks;
mod list;
mod memory;
pub mod names;
mod reserve;
mod unbound;

// Expressions and values.
mod build;
mod deparse;
mod expr;
mod positions;
mod restriction;
mod rewrite;
mod value;

// Catalogs, and what they say about shards.
mod bounds;
mod brin;
pub mod catalog;
pub mod citus;
mod hash_key;
mod table;

// A statement before it is planned, and after.
mod parameters;
mod parse_tree;
mod plan;
mod query;
mod sandbox;
mod statement;

// The planner's relations and their scans.
mod handover;
mod joins;
mod key_source;
mod paths;
mod rel;

// The join search.
mod join_facts;
pub mod join_search;
mod row_counts;

// Our plan nodes.
mod private;
mod probe_plan;
mod probe_scan;
mod split_plan;
mod split_scan;
mod split_startup;

pub use bounds::{Bounds, Locator, PartitionKey, Strategy};
pub use brin::{Brin, Question};
pub use deparse::Namespace;
pub use expr::{Call, Expr, Shape};
pub use guard::{check_for_interrupts, check_stack_depth};
pub use handover::hand_over;
pub use hash_key::HashKey;
pub use hooks::{Hooks, others_add_paths};
pub use join_facts::{EqualityClass, JoinClause, SpecialJoin, SpecialKind, Tables};
pub use joins::PartitionJoin;
pub use list::List;
pub use parse_tree::{Condition, Request};
pub use paths::{Index, Prices, clamp_rows};
pub use pgrx::pg_sys::{AttrNumber, Oid};
pub use plan::{Plan, Scanned};
pub use probe_plan::ProbePath;
pub use query::{Entry, EntryKind, FromItem, FromNode, Side};
pub use rel::{Family, Forget, Planner, Rel, Run, UnionMember};
pub use restriction::Restriction;
pub use rewrite::Reference;
pub use sandbox::Sandbox;
pub use split_plan::{SplitPlan, Timing};
pub use statement::{Query, Source, Statement, refuse};
pub use table::{Lock, Table};
pub use value::{Function, Value};
