//! Leader election: the leader is whoever holds one resource.

use std::time::Duration;

use futures::stream::{Stream, StreamExt, unfold};

use crate::{Acquire, Change, Client, Error, Guard, Lease, Watch};

/// Between the end of one watch and the next.
const PAUSE: Duration = Duration::from_millis(200);

/// One candidate's, or one onlooker's, part in an election.
///
/// ```
/// use futures::StreamExt;
/// use leasegate_client::{Acquire, Client, Error};
///
/// # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/sidecar.rs"));
/// # #[tokio::main]
/// # async fn main() -> Result<(), Error> {
/// # let sidecar = Sidecar::start();
/// # let client = Client::connect(&sidecar.endpoint).await?;
/// let me = Acquire::new("scheduler").holder("node-a").label("10.0.0.7:8080");
/// let election = client.election(me);
///
/// let term = election.campaign().await?;
/// term.protect(async { println!("leading with token {}", term.token()) }).await?;
///
/// // Any process can follow who leads.
/// let mut leaders = election.leaders();
/// while let Some(leader) = leaders.next().await {
///     if let Some(leader) = leader? {
///         assert_eq!(leader.label, "10.0.0.7:8080");
///         break;
///     }
/// }
/// election.resign(term).await
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Election {
    client: Client,
    candidacy: Acquire,
}

impl Client {
    /// The election whose name is the request's resource. The request's holder, label and TTL are
    /// those under which this process would lead; its wait is not used.
    pub fn election(&self, candidacy: Acquire) -> Election {
        Election {
            client: self.clone(),
            candidacy: candidacy.exclusive().wait(Duration::MAX),
        }
    }
}

impl Election {
    /// Waits until this candidate leads, through any outage. Candidates lead in the order in which
    /// they came, and dropping the future takes this one out. It leads while the guard holds.
    pub async fn campaign(&self) -> Result<Guard, Error> {
        self.client.acquire(self.candidacy.clone()).await
    }

    /// Ends a term, and lets the next candidate lead at once.
    pub async fn resign(&self, term: Guard) -> Result<(), Error> {
        term.release().await
    }

    /// Who leads now, and then each change; `None` while nobody does. It is one sidecar's view,
    /// which can lag, but it never goes back to an earlier leader.
    ///
    /// It moves to another sidecar by itself, and may then skip short terms. While it reaches none
    /// it gives errors, and goes on. It ends only after [`Error::Invalid`] or [`Error::Denied`].
    pub fn leaders(
        &self,
    ) -> impl Stream<Item = Result<Option<Lease>, Error>> + Send + Unpin + use<> {
        let onlooker = Onlooker {
            election: self.clone(),
            watch: None,
            is_synced: false,
            leader: None,
            newest: 0,
            told: None,
        };
        let leaders = unfold(Some(onlooker), async |onlooker| {
            let mut onlooker = onlooker?;
            let next = onlooker.next().await;
            let goes_on = !matches!(next, Err(Error::Invalid(_) | Error::Denied(_)));
            Some((next, goes_on.then_some(onlooker)))
        });
        leaders.boxed()
    }
}

struct Onlooker {
    election: Election,
    watch: Option<Watch>,
    is_synced: bool,
    /// By the present watch.
    leader: Option<Lease>,
    /// The lowest token that may still lead.
    newest: i64,
    /// The token last given, with 0 for nobody.
    told: Option<i64>,
}

impl Onlooker {
    async fn next(&mut self) -> Result<Option<Lease>, Error> {
        let (client, name) = (&self.election.client, &self.election.candidacy.resource);
        loop {
            let Some(watch) = &mut self.watch else {
                let opened = client.watch(name).await;
                // After an error, the next answer is news even if it is the same.
                self.told.take_if(|_| opened.is_err());
                (self.watch, self.is_synced, self.leader) = (Some(opened?), false, None);
                continue;
            };
            let is_ours = |lease: &Lease| lease.resource == *name && !lease.shared;
            match watch.next().await {
                Some(Ok(Change::Held(it) | Change::Granted(it))) if is_ours(&it) => {
                    self.leader = Some(it)
                }
                Some(Ok(Change::Ended(it) | Change::Revoked(it))) if is_ours(&it) => {
                    (self.leader, self.newest) = (None, self.newest.max(it.token + 1));
                }
                Some(Ok(change)) => self.is_synced |= change == Change::Synced,
                Some(Err(_)) | None => {
                    self.watch = None;
                    client.clock().sleep(PAUSE).await;
                    continue;
                }
            }
            let token = self.leader.as_ref().map_or(0, |it| it.token);
            let is_outdated = match token {
                // A sidecar that lags may not have heard of the leader that another has shown.
                0 if self.is_synced && self.told == Some(self.newest) && self.newest > 0 => {
                    client.check(name, self.newest).await?.held
                }
                _ => token != 0 && token < self.newest,
            };
            if self.is_synced && !is_outdated && self.told.replace(token) != Some(token) {
                self.newest = self.newest.max(token);
                return Ok(self.leader.clone());
            }
        }
    }
}
