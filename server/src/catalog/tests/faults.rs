//! An object store whose calls can fail, stall or dawdle.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, RenameOptions, Result,
};
use tokio::sync::oneshot;

type Stall = Option<(String, oneshot::Sender<oneshot::Sender<()>>)>;

#[derive(Debug, Default)]
struct Plan {
    writes_left: Option<usize>,
    steps_left: Option<usize>,
    stall: Stall,
    stall_read: Stall,
    send_twice: bool,
    dawdle: bool,
    like_s3: bool,
}

/// One sidecar's way to the shared files.
#[derive(Debug, Clone)]
pub struct Faulty {
    files: Arc<InMemory>,
    plan: Arc<Mutex<Plan>>,
}

impl Faulty {
    pub fn new(files: Arc<InMemory>) -> Self {
        Self {
            files,
            plan: Arc::default(),
        }
    }

    /// Every write or delete after the next `count` fails.
    pub fn fail_after(&self, count: usize) {
        self.plan.lock().unwrap().writes_left = Some(count);
    }

    /// The sidecar dies after `count` more writes, here or in its store.
    pub fn die_after(&self, count: usize) {
        self.plan.lock().unwrap().steps_left = Some(count);
    }

    /// Never ends once the sidecar is dead.
    pub async fn step(&self) {
        let left = self
            .plan
            .lock()
            .unwrap()
            .steps_left
            .as_mut()
            .map(|left| std::mem::replace(left, left.saturating_sub(1)));
        if left == Some(0) {
            std::future::pending().await
        }
    }

    /// Stalls the next write or delete of a file with this name. The receiver then gets a value,
    /// and dropping that lets it go on.
    pub fn stall(&self, file: &str) -> oneshot::Receiver<oneshot::Sender<()>> {
        let (stalled, receiver) = oneshot::channel();
        self.plan.lock().unwrap().stall = Some((file.to_owned(), stalled));
        receiver
    }

    /// The same for the next read of a file, or deep listing of a directory.
    pub fn stall_read(&self, file: &str) -> oneshot::Receiver<oneshot::Sender<()>> {
        let (stalled, receiver) = oneshot::channel();
        self.plan.lock().unwrap().stall_read = Some((file.to_owned(), stalled));
        receiver
    }

    /// Every write lands, loses its answer and is sent again.
    pub fn send_twice(&self) {
        self.plan.lock().unwrap().send_twice = true;
    }

    /// A rename is a copy and then a delete, and stalls between them.
    pub fn like_s3(&self) {
        self.plan.lock().unwrap().like_s3 = true;
    }

    /// Every call takes a random time.
    pub fn dawdle(&self) {
        self.plan.lock().unwrap().dawdle = true;
    }

    async fn delay(&self) {
        if self.plan.lock().unwrap().dawdle {
            tokio::time::sleep(Duration::from_millis(1 << fastrand::u32(..7))).await;
        }
    }

    async fn pause(&self, path: &Path, which: fn(&mut Plan) -> &mut Stall) {
        let stall = which(&mut self.plan.lock().unwrap())
            .take_if(|(file, _)| path.filename() == Some(file));
        if let Some((_, stalled)) = stall {
            let (resume, resumed) = oneshot::channel();
            stalled.send(resume).unwrap();
            resumed.await.ok();
        }
    }

    async fn admit(&self, path: &Path) -> Result<()> {
        self.delay().await;
        self.step().await;
        self.pause(path, |plan| &mut plan.stall).await;
        match &mut self.plan.lock().unwrap().writes_left {
            Some(0) => {
                return Err(object_store::Error::Generic {
                    store: "faulty",
                    source: "injected".into(),
                });
            }
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }
}

impl fmt::Display for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("faulty")
    }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(&self, path: &Path, data: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.admit(path).await?;
        if self.plan.lock().unwrap().send_twice {
            self.files.put_opts(path, data.clone(), how.clone()).await?;
        }
        self.files.put_opts(path, data, how).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(path, how).await
    }

    async fn get_opts(&self, path: &Path, how: GetOptions) -> Result<GetResult> {
        self.delay().await;
        self.pause(path, |plan| &mut plan.stall_read).await;
        self.files.get_opts(path, how).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let this = self.clone();
        let delete = move |path| {
            let this = this.clone();
            async move {
                this.admit(&path).await?;
                this.files.delete(&path).await.map(|()| path)
            }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (this, prefix) = (self.clone(), prefix.cloned().unwrap_or_default());
        let list = async move {
            this.pause(&prefix, |plan| &mut plan.stall_read).await;
            this.files.list(Some(&prefix))
        };
        stream::once(list).flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.delay().await;
        self.files.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, how).await
    }

    async fn rename_opts(&self, from: &Path, to: &Path, how: RenameOptions) -> Result<()> {
        if self.plan.lock().unwrap().like_s3 {
            self.step().await;
            self.files.copy(from, to).await?;
            return self.delete(from).await;
        }
        self.admit(from).await?;
        self.files.rename_opts(from, to, how).await
    }
}
