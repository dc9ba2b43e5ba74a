//! Paimon users who commit to main and to a branch, roll main back, and drop the branch.

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::Actor;
use super::committer::TABLE;
use crate::history::{Change, Outcome, Revision, Stamp};
use crate::world::one_in;

/// What follows the table's path.
pub const BRANCHES: [&str; 2] = ["", "%24branch_b"];

impl Actor {
    pub(super) async fn revise(&self) -> Option<()> {
        let branch = BRANCHES[usize::from(!self.is_calm() && one_in(2))];
        let head = self.read(&format!("{branch}/snapshot")).await?;
        let head = &head["snapshot"]["snapshot"];
        let id = head["id"].as_i64().unwrap_or(0);
        self.think(2).await;
        // Without its brackets, so that the checkers of single writes leave it alone.
        let name = self.tag().replace(['<', '#', '>'], "");
        match fastrand::u8(..8) {
            _ if branch == BRANCHES[1] && id == 0 => {
                self.post("/tags", &json!({"tagName": name})).await?;
                let request = json!({"branch": "b", "fromTag": name});
                self.post("/branches", &request).await.map(drop)
            }
            0 | 1 if branch == BRANCHES[1] => {
                let all = Change::Discard(0..=i64::MAX);
                self.change(branch, all, Method::DELETE, "/branches/b", json!({}))
                    .await
            }
            0 | 1 if id > 1 => {
                let to = fastrand::i64((id - 2).max(1)..id);
                let instant = json!({"type": "snapshot", "snapshotId": to});
                let body = json!({"instant": instant, "fromSnapshot": id});
                self.change(
                    branch,
                    Change::Discard(to + 1..=id),
                    Method::POST,
                    "/rollback",
                    body,
                )
                .await
            }
            _ => {
                let snapshot = json!({"id": id + 1, "uuid": name, "base": head["uuid"], "schemaId": 0, "commitUser": self.name});
                let body = json!({"baseSnapshotUuid": head["uuid"], "snapshot": snapshot});
                let (commit, path) = (Change::Commit(id + 1, name), format!("{branch}/commit"));
                self.change(branch, commit, Method::POST, &path, body).await
            }
        }
    }

    async fn change(
        &self,
        branch: &'static str,
        change: Change,
        method: Method,
        tail: &str,
        body: Value,
    ) -> Option<()> {
        let (world, index) = (&self.world, self.world.history().revisions.len());
        // On record before it is sent, in case this client dies.
        world.history().revisions.push(Revision {
            branch,
            change,
            asked: world.stamp(),
            answered: Stamp::NEVER,
            outcome: Outcome::Unknown,
        });
        let outcome = match self.send(method, &format!("{TABLE}{tail}"), &body).await? {
            (StatusCode::OK, body) if body["success"] != false => Outcome::Done,
            (StatusCode::INTERNAL_SERVER_ERROR, _) => return None,
            _ => Outcome::Refused,
        };
        let revision = &mut world.history().revisions[index];
        (revision.answered, revision.outcome) = (world.stamp(), outcome);
        (outcome == Outcome::Done).then_some(())
    }
}
