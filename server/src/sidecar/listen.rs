//! The sockets that a sidecar listens on.

use std::fmt;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};

/// Every client of a failed sidecar connects to the next one at once.
const BACKLOG: u32 = 4096;

/// Where to listen. It is looked up once, so that what is judged is what is bound.
pub struct Address {
    given: String,
    resolved: Resolved,
}

enum Resolved {
    Tcp(Vec<SocketAddr>),
    Unix(PathBuf),
}

impl Address {
    /// Reads `host:port` or `unix:PATH`.
    pub async fn resolve(given: &str) -> Result<Self, String> {
        let resolved = match given.strip_prefix("unix:") {
            Some(path) => Resolved::Unix(path.strip_prefix("//").unwrap_or(path).into()),
            None => {
                let bare = given.strip_prefix("http://").unwrap_or(given);
                let found = tokio::net::lookup_host(bare.trim_end_matches('/')).await;
                let found = found.map_err(|error| cannot_listen(given, &error))?;
                Resolved::Tcp(found.collect())
            }
        };
        let given = given.into();
        Ok(Self { given, resolved })
    }

    /// Whether only this machine, or this pod, can connect.
    pub fn is_local(&self) -> bool {
        match &self.resolved {
            Resolved::Tcp(found) => found.iter().all(|it| it.ip().to_canonical().is_loopback()),
            Resolved::Unix(_) => true,
        }
    }

    pub async fn bind(&self) -> Result<Listener, String> {
        let bound = match &self.resolved {
            Resolved::Tcp(found) => {
                let none = Err(ErrorKind::AddrNotAvailable.into());
                let first = (found.iter()).fold(none, |it, next| it.or_else(|_| bind_tcp(*next)));
                first.map(Listener::Tcp)
            }
            Resolved::Unix(path) => {
                if is_left_over(path).await {
                    let _ = std::fs::remove_file(path);
                }
                UnixListener::bind(path).map(|it| Listener::Unix(it, SocketFile(path.clone())))
            }
        };
        bound.map_err(|error| cannot_listen(&self.given, &error))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.given.fmt(formatter)
    }
}

pub enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, SocketFile),
}

pub(super) enum Socket {
    Tcp(TcpStream, SocketAddr),
    Unix(UnixStream),
}

/// Removes a Unix socket's file when dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Listener {
    pub(super) async fn accept(&self) -> io::Result<Socket> {
        match self {
            Self::Tcp(listener) => {
                let (stream, from) = listener.accept().await?;
                let _ = stream.set_nodelay(true);
                Ok(Socket::Tcp(stream, from))
            }
            Self::Unix(listener, _) => Ok(Socket::Unix(listener.accept().await?.0)),
        }
    }
}

/// As a client would name it.
impl fmt::Display for Listener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(listener) => listener
                .local_addr()
                .map_err(|_| fmt::Error)?
                .fmt(formatter),
            Self::Unix(_, SocketFile(path)) => write!(formatter, "unix:{}", path.display()),
        }
    }
}

fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// A socket that a killed sidecar left behind. A live one, or any other file, is not ours to remove.
async fn is_left_over(path: &Path) -> bool {
    let is_socket = path
        .symlink_metadata()
        .is_ok_and(|file| file.file_type().is_socket());
    let refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
    is_socket && UnixStream::connect(path).await.is_err_and(refused)
}

fn cannot_listen(address: &str, error: &io::Error) -> String {
    format!("cannot listen on {address:?}: {error}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_loopback_and_unix_sockets_are_local() {
        for (given, local) in [
            ("127.0.0.2:1", true),
            ("[::1]:1", true),
            ("[::ffff:127.0.0.1]:1", true),
            ("unix:/run/leasegate", true),
            ("0.0.0.0:1", false),
            ("[::]:1", false),
        ] {
            let address = Address::resolve(given).await.unwrap();
            assert_eq!(address.is_local(), local, "{given}");
        }
    }
}
