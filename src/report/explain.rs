//! `orprune.explain()`

use super::audience::Listener;
use super::document::Document;
use crate::pg::Statement;

pub fn explain(statement: &Statement) -> serde_json::Value {
    let listener = Listener::new();
    let documents = statement.queries().map(|query| {
        let plan = statement.plan(query);
        let findings = listener.take(statement.source()).unwrap_or_default();
        statement.start(plan);
        findings.document
    });
    documents.reduce(Document::merge).unwrap_or_default().to_json()
}
