//! The sockets that a sidecar listens on.

use std::fmt;
use std::io::ErrorKind;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use tokio::net::{TcpListener, UnixListener, UnixStream};

pub enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, SocketFile),
}

/// Removes a Unix socket's file when dropped.
pub struct SocketFile(PathBuf);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

impl Listener {
    /// Binds `host:port` or `unix:PATH`.
    pub async fn bind(address: &str) -> Result<Self, String> {
        let Some(path) = address.strip_prefix("unix:") else {
            return bind_tcp(address).await.map(Self::Tcp);
        };
        let path = Path::new(path.strip_prefix("//").unwrap_or(path));
        if is_left_over(path).await {
            let _ = std::fs::remove_file(path);
        }
        let listener = UnixListener::bind(path).map_err(|error| cannot_listen(address, &error))?;
        Ok(Self::Unix(listener, SocketFile(path.into())))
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

pub async fn bind_tcp(address: &str) -> Result<TcpListener, String> {
    let bare = address
        .strip_prefix("http://")
        .unwrap_or(address)
        .trim_end_matches('/');
    TcpListener::bind(bare)
        .await
        .map_err(|error| cannot_listen(address, &error))
}

/// A socket that a killed sidecar left behind. A live one, or any other file, is not ours to remove.
async fn is_left_over(path: &Path) -> bool {
    let is_socket = path
        .symlink_metadata()
        .is_ok_and(|file| file.file_type().is_socket());
    let refused = |error: std::io::Error| error.kind() == ErrorKind::ConnectionRefused;
    is_socket && UnixStream::connect(path).await.is_err_and(refused)
}

fn cannot_listen(address: &str, error: &std::io::Error) -> String {
    format!("cannot listen on {address:?}: {error}")
}
