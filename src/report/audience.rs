//! Who wants to know what the planner did, and getting the [`Document`] to them.
//!
//! `orprune.feedback` hears of every statement. A SQL function or `EXPLAIN (ORPRUNE)` becomes a
//! [`Listener`], has its statement planned, and picks out what it heard by the statement's text,
//! since planning one statement can plan others.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hashbrown::HashMap;
use pgrx::PgLogLevel;

use super::document::Document;
use crate::join_order;
use crate::pg::{Source, names};
use crate::prune::{Account, Scan};
use crate::settings::{self, Feedback};

/// What one run of the planner did.
#[derive(Default)]
pub struct Findings {
    pub document: Document,
    /// These are views, good only for a caller in whose memory context the planner ran.
    pub scans: Vec<Scan>,
}

static LISTENERS: AtomicUsize = AtomicUsize::new(0);
thread_local!(static HEARD: RefCell<HashMap<Source, Findings>> = RefCell::default());

/// Whether a statement that is about to be planned must be observed.
#[inline]
pub fn is_wanted() -> bool {
    LISTENERS.load(Relaxed) > 0 || settings::feedback() != Feedback::Off
}

/// Tells everybody about a statement that was planned.
#[cold]
pub fn publish(source: Source, account: Account, joins: join_order::Outcome) {
    let document = Document::of(&account, joins);
    let level = match settings::feedback() {
        Feedback::Off => None,
        Feedback::Notice => Some(PgLogLevel::NOTICE),
        Feedback::Log => Some(PgLogLevel::LOG_SERVER_ONLY),
    };
    if let Some(level) = level.filter(|_| document.has_news()) {
        names::send(level, &format!("orprune: {}", document.to_json()));
    }
    if LISTENERS.load(Relaxed) > 0 {
        let findings = Findings { document, scans: account.scans };
        HEARD.with_borrow_mut(|heard| heard.insert(source, findings));
    }
}

/// Has every statement observed for as long as it exists.
pub struct Listener(());

impl Listener {
    pub fn new() -> Listener {
        LISTENERS.fetch_add(1, Relaxed);
        Listener(())
    }

    /// `None` if the statement was not planned, or another extension planned it without us.
    pub fn take(&self, source: Source) -> Option<Findings> {
        HEARD.with_borrow_mut(|heard| heard.remove(&source))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if LISTENERS.fetch_sub(1, Relaxed) == 1 {
            HEARD.take();
        }
    }
}
