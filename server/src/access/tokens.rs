//! The bearer tokens that are in force.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use leasegate_proto::reason;
use subtle::ConstantTimeEq;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Code;

use super::file::{self, Entry};
use super::reload;
use crate::error::Failure;
use crate::quota::{Quota, Quotas, Rate};

/// A token never changes. A reload that alters one ends it and puts another in its place, so a
/// stream can keep the token that it opened with, and check each call without a lock.
pub(super) struct Token {
    pub entry: Entry,
    rate: Rate,
    watches: Mutex<u64>,
    why_ended: OnceLock<Failure>,
    ended: CancellationToken,
}

impl Token {
    fn new(entry: Entry) -> Arc<Self> {
        Arc::new(Self {
            entry,
            rate: Rate::default(),
            watches: Mutex::default(),
            why_ended: OnceLock::new(),
            ended: CancellationToken::new(),
        })
    }

    pub fn check(&self) -> Result<(), Failure> {
        self.why_ended.get().cloned().map_or(Ok(()), Err)
    }

    pub async fn ended(&self) -> Failure {
        // A child of its own, or every stream of this token would poll one lock.
        self.ended.child_token().cancelled().await;
        self.why_ended.wait().clone()
    }

    /// Counts a call against the quota of writes.
    pub fn spend_write(&self) -> Result<(), Failure> {
        self.rate.take(&self.entry.quotas)
    }

    /// Counts a watch for as long as the result lives.
    pub fn start_watch(self: &Arc<Self>) -> Result<Watching, Failure> {
        let (quotas, watching) = (&self.entry.quotas, Watching(self.clone()));
        let checked = quotas.check(Quota::Watches, self.count_watches(1));
        checked.inspect_err(|refusal| quotas.count(refusal))?;
        Ok(watching)
    }

    fn count_watches(&self, change: i64) -> u64 {
        let mut watches = self.watches.lock().unwrap_or_else(PoisonError::into_inner);
        *watches = watches.saturating_add_signed(change);
        if self.entry.quotas.limit(Quota::Watches).is_some() && self.check().is_ok() {
            Quota::Watches.report_use(&self.entry.name, *watches);
        }
        *watches
    }

    fn end(&self, why: Failure) {
        let _ = self.why_ended.set(why);
        self.ended.cancel();
    }
}

pub(super) struct Watching(Arc<Token>);

impl Drop for Watching {
    fn drop(&mut self) {
        self.0.count_watches(-1);
    }
}

#[derive(Default)]
struct Table(RwLock<Vec<Arc<Token>>>);

impl Table {
    fn replace(&self, entries: Vec<Entry>) {
        let mut tokens = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let old = tokens.drain(..).map(|old| (old.entry.fingerprint, old));
        let mut old: BTreeMap<_, _> = old.collect();
        for entry in entries {
            tokens.push(match old.remove(&entry.fingerprint) {
                Some(same) if same.entry == entry => same,
                Some(changed) => {
                    let message = "the bearer token's rights have changed: call again";
                    changed.end(Failure::unavailable(message));
                    Token::new(entry)
                }
                None => Token::new(entry),
            });
        }
        for removed in old.values() {
            removed.end(unauthenticated("the bearer token has been removed"));
        }
        Quotas::report(tokens.iter().map(|token| &*token.entry.quotas));
        tokens.iter().for_each(|token| _ = token.count_watches(0));
    }
}

/// The tokens of a file, kept up to date with it.
pub struct Tokens {
    table: Arc<Table>,
    _reloader: AbortOnDropHandle<()>,
}

impl Tokens {
    /// Call it inside a tokio runtime.
    pub fn follow(path: &Path) -> Result<Self, String> {
        let (first, table) = (reload::read_file(path)?, Arc::new(Table::default()));
        table.replace(file::parse_first(path, &first)?);
        let (shared, shown) = (table.clone(), path.display().to_string());
        let apply = move |files: &[Vec<u8>]| {
            let entries = file::parse(&files[0]).map_err(|cause| format!("{shown}: {cause}"))?;
            if entries.is_empty() {
                tracing::warn!("{shown} holds no token, so every caller is refused");
            }
            shared.replace(entries);
            Ok(())
        };
        let reloader = reload::follow("tokens", vec![path.into()], vec![first], apply);
        let _reloader = AbortOnDropHandle::new(tokio::spawn(reloader));
        Ok(Self { table, _reloader })
    }

    /// Compares hashes, all of them and in constant time, so that timing tells nothing of a secret.
    pub(super) fn find(&self, secret: &[u8]) -> Option<Arc<Token>> {
        let given = file::fingerprint(secret);
        let tokens = self.table.0.read().unwrap_or_else(PoisonError::into_inner);
        let mut found = None;
        for token in tokens.iter() {
            if token.entry.fingerprint[..].ct_eq(&given).into() {
                found = Some(token);
            }
        }
        found.cloned()
    }
}

pub(super) fn unauthenticated(message: impl Into<String>) -> Failure {
    Failure::new(Code::Unauthenticated, reason::UNAUTHENTICATED, message)
}
