//! A store that can stop or spoil the next metadata write.

use std::sync::{Arc, Mutex};

use leasegate::store::{Op, SharedStore, StoreError, Txn, TxnResult, hooked};
use tokio::sync::oneshot;

pub enum Fault {
    /// Says that the write has arrived, and waits for the word to go on.
    Stop(oneshot::Sender<()>, oneshot::Receiver<()>),
    Reject,
    /// Applies the write, and reports an unknown outcome.
    LoseReply,
    /// Reports an unknown outcome, and hands the write to the test.
    Divert(oneshot::Sender<Txn>),
}

#[derive(Clone, Default)]
pub struct Gate {
    fault: Arc<Mutex<Option<Fault>>>,
    seen: Arc<Mutex<Vec<Txn>>>,
}

impl Gate {
    /// The gate, and the store behind it.
    pub fn before(store: SharedStore) -> (Self, SharedStore) {
        let gate = Self::default();
        (
            gate.clone(),
            hooked(&store, move |store, txn| gate.clone().pass(store, txn)),
        )
    }

    pub fn on_next_write(&self, fault: Fault) {
        *self.fault.lock().unwrap() = Some(fault);
    }

    /// The transactions on metadata since the last call.
    pub fn take_seen(&self) -> Vec<Txn> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

pub fn writes(txn: &Txn) -> bool {
    let reads = |op: &Op| matches!(op, Op::Get(_) | Op::GetRange(..));
    !txn.then.iter().all(reads)
}

fn is_metadata(op: &Op) -> bool {
    match op {
        Op::Get(key) | Op::Put(key, _) | Op::Delete(key) => key.starts_with(b"meta/"),
        Op::GetRange(range, _) | Op::DeleteRange(range) => range.start.starts_with(b"meta/"),
    }
}

impl Gate {
    async fn pass(self, store: SharedStore, txn: Txn) -> Result<TxnResult, StoreError> {
        let mut fault = None;
        if txn.then.iter().any(is_metadata) {
            self.seen.lock().unwrap().push(txn.clone());
            fault = self.fault.lock().unwrap().take_if(|_| writes(&txn));
        }
        match fault {
            None => return store.txn(txn).await,
            Some(Fault::Stop(arrived, go)) => {
                arrived.send(()).unwrap();
                go.await.unwrap();
                return store.txn(txn).await;
            }
            Some(Fault::Reject) => return Err(StoreError::Rejected("by the test".into())),
            Some(Fault::LoseReply) => assert!(store.txn(txn).await?.succeeded),
            Some(Fault::Divert(test)) => test.send(txn).unwrap(),
        }
        Err(StoreError::Unknown("by the test".into()))
    }
}
