//! Clients that create, move and drop entities in a very small tree, under the collector's feet.
//!
//! `plain` is only ever dropped without a cascade. `x` and `y` are moved under each other.

use leasegate_client::metadata::{Error, Path};

use super::Actor;
use crate::world::one_in;

fn any_directory() -> Path {
    let choices = ["d:plain", "d:plain", "d:x", "d:y", "d:x/d:y", "d:y/d:x"];
    choices[fastrand::usize(..choices.len())].parse().unwrap()
}

/// A refusal is progress too, since rivals reshape the tree all the time.
fn answered<T>(result: Result<T, Error>) -> Option<()> {
    (result.is_ok() || result.is_err_and(|error| error.refusal().is_some())).then_some(())
}

impl Actor {
    /// Several steps in a row, since the tree must be deep before a drop can race a write below it.
    pub(super) async fn shape(&self) -> Option<()> {
        let mut succeeded = None;
        for _ in 0..4 {
            succeeded = self.reshape().await.or(succeeded);
        }
        succeeded
    }

    async fn reshape(&self) -> Option<()> {
        let (tree, tag, directory) = (self.client.metadata(), self.tag(), any_directory());
        match self.leaf.take() {
            Some(leaf) if one_in(3) => {
                let moved = tree.rename(&leaf, &directory.child("t", &tag)).await;
                self.leaf.replace(self.told(&tag, moved).or(Some(leaf)));
                return None;
            }
            Some(leaf) => answered(tree.drop(&leaf).await)?,
            None => {}
        }
        if one_in(2) {
            let created = tree
                .with_parents()
                .create(&directory.child("t", &tag), "")
                .await;
            self.leaf.replace(Some(self.told(&tag, created)?));
            return Some(());
        }
        let read = tree.get(&directory).await.ok()?;
        answered(match (directory.name(), one_in(2)) {
            ("plain", _) => tree.drop(&read).await,
            (_, true) => tree.drop_cascade(&read).await,
            (name, false) => {
                let other = if name == "x" { "y" } else { "x" };
                let to = Path::root().child("d", other).child("d", name);
                tree.rename(&read, &to).await.map(drop)
            }
        })
    }
}
