//! The release that knows only store format 1. For one exclusive lease it sends the transactions
//! that today's code sends, so it is today's code, shown only the keys and fields that it knows.

use leasegate::lease::Record;
use leasegate::lease::keys::{self, Part, Slot};
use leasegate::store::{Event, KeyValue, OpResult, TxnResult};

fn knows(key: &[u8]) -> bool {
    keys::parse(key).is_some_and(|(_, part)| match part {
        Part::Lease(slot) | Part::Beat(slot) | Part::Closed(slot) => slot == Slot::Sole,
        Part::Waiter(_) => true,
    })
}

pub fn entry(entry: &KeyValue) -> Option<KeyValue> {
    let record = Record::read(&entry.value);
    let known = (Record::default().lasting(record.ttl())).held_by(record.holder, record.request_id);
    knows(&entry.key).then(|| KeyValue {
        value: known.to_bytes(),
        ..entry.clone()
    })
}

pub fn events(events: &[Event]) -> Vec<Event> {
    let known = |event: &Event| match event {
        Event::Put(put) => entry(put).map(Event::Put),
        Event::Delete { key, .. } => knows(key).then(|| event.clone()),
    };
    events.iter().filter_map(known).collect()
}

pub fn result(mut result: TxnResult) -> TxnResult {
    for each in &mut result.results {
        if let OpResult::Got(found) = each {
            *found = found.iter().filter_map(entry).collect();
        }
    }
    result
}
