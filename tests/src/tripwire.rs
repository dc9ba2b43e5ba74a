//! A TCP proxy on loopback that loses the reply to one particular request.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// Once a request holds the marker, it goes through, and no further reply comes back on any
/// connection until [`Tripwire::reset`].
pub struct Tripwire {
    address: SocketAddr,
    wire: Arc<Mutex<Wire>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, Default)]
struct Wire {
    marker: Option<Vec<u8>>,
    tripped: bool,
    cut: CancellationToken,
}

impl Tripwire {
    pub async fn to(target: SocketAddr) -> Self {
        assert!(target.ip().is_loopback(), "tests stay on loopback");
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let address = listener.local_addr().expect("an address");
        let wire = Arc::<Mutex<Wire>>::default();
        let shared = wire.clone();
        let accept = async move {
            let mut connections = JoinSet::new();
            loop {
                let (near, _) = listener.accept().await.expect("a connection");
                connections.spawn(relay(near, target, shared.clone()));
            }
        };
        Self {
            address,
            wire,
            _task: AbortOnDropHandle::new(tokio::spawn(accept)),
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn arm(&self, marker: &str) {
        self.wire.lock().unwrap().marker = Some(marker.into());
    }

    pub fn has_tripped(&self) -> bool {
        self.wire.lock().unwrap().tripped
    }

    /// Closes the open connections, and serves new ones faithfully.
    pub fn reset(&self) {
        std::mem::take(&mut *self.wire.lock().unwrap()).cut.cancel();
    }
}

async fn relay(
    mut near: TcpStream,
    target: SocketAddr,
    wire: Arc<Mutex<Wire>>,
) -> std::io::Result<()> {
    let cut = wire.lock().unwrap().cut.clone();
    let mut far = TcpStream::connect(target).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    let (mut request, mut reply) = (vec![0; 16 << 10], vec![0; 16 << 10]);
    // The marker may straddle two reads.
    let mut recent = Vec::new();
    loop {
        tokio::select! {
            biased;
            () = cut.cancelled() => return Ok(()),
            count = near.read(&mut request) => {
                let bytes = &request[..count?];
                if bytes.is_empty() {
                    return Ok(());
                }
                recent.drain(..recent.len().saturating_sub(256));
                recent.extend_from_slice(bytes);
                {
                    let mut wire = wire.lock().unwrap();
                    let holds = |marker: &Vec<u8>| recent.windows(marker.len()).any(|window| window == marker);
                    wire.tripped |= wire.marker.as_ref().is_some_and(holds);
                }
                far.write_all(bytes).await?;
            }
            count = far.read(&mut reply) => {
                let (count, tripped) = (count?, wire.lock().unwrap().tripped);
                if count == 0 {
                    return Ok(());
                } else if !tripped {
                    near.write_all(&reply[..count]).await?;
                }
            }
        }
    }
}
