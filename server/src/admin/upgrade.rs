//! The switch from store format 1 to 2. It touches no lease.

use super::{Directory, Error};
use crate::store::FORMAT;

impl Directory {
    /// Gives the format that the store had.
    pub async fn upgrade(self) -> Result<i64, Error> {
        if let Some(why) = self.bar().await? {
            return Err(Error::Refused(why));
        }
        let before = self.format().await?;
        if before < FORMAT {
            self.store.upgrade()?;
        }
        Ok(before)
    }
}

#[cfg(feature = "etcd")]
impl super::Cluster {
    /// One transaction, while the sidecars serve. Gives the format that the store had.
    pub async fn upgrade(&self) -> Result<i64, Error> {
        use etcd_client::{Compare, CompareOp, GetOptions, Txn, TxnOp};

        use super::etcd::ask;
        use crate::metadata::seal;
        use crate::store::{FORMAT_KEY, Stamp};

        let unchanged = |key: &[u8], at| Compare::mod_revision(key, CompareOp::Equal, at);
        // A try is lost only to another admin command, or to the catalog's very first start.
        for _ in 0..8 {
            let found = self.stamp().await?;
            let Some(stamp) = found.stamp else {
                return Err(Error::Refused(format!(
                    "etcd holds no Leasegate store under {:?}: give the sidecars' --etcd-prefix",
                    self.prefix
                )));
            };
            if let Some(work) = stamp.unfinished {
                return Err(Error::Refused(format!(
                    "a {work} is unfinished: run `leasegate admin {work}` to its end first"
                )));
            }
            if stamp.format == FORMAT {
                return Ok(FORMAT);
            }

            let range = seal::names();
            let (start, end) = (self.key(&range.start), self.key(&range.end));
            let options = GetOptions::new().with_range(end.clone());
            let mut sealed = ask(self.kv().get(start.clone(), Some(options)))
                .await?
                .take_kvs();
            for name in sealed.clone() {
                let node = self.key(seal::node_of(name.value()));
                sealed.extend(ask(self.kv().get(node, None)).await?.take_kvs());
            }

            let format = self.key(FORMAT_KEY);
            let mut compares = vec![
                unchanged(&format, found.written),
                Compare::create_revision(start, CompareOp::Less, found.read + 1).with_range(end),
            ];
            let mut puts = vec![TxnOp::put(format, Stamp::serving(FORMAT).to_string(), None)];
            for entry in &sealed {
                compares.push(unchanged(entry.key(), entry.mod_revision()));
                puts.push(TxnOp::put(entry.key(), seal::close(entry.value()), None));
            }
            let switch = Txn::new().when(compares).and_then(puts);
            if ask(self.kv().txn(switch)).await?.succeeded() {
                return Ok(stamp.format);
            }
        }
        let why = "other changes kept getting in first: run the command again";
        Err(Error::Failed(why.into()))
    }
}
