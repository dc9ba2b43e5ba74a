//! The way from a client to a sidecar, and what can go wrong on it.

use std::future::pending;
use std::sync::Arc;

use async_trait::async_trait;
use http::{Method, StatusCode};
use leasegate::metadata::Service;
use leasegate::store::Caller;
use leasegate_client::Error;
use leasegate_client::metadata::wire;
use leasegate_client::transport::{Call, Reply, Transport};
use leasegate_proto::v1::metadata_service_server::MetadataService;
use leasegate_proto::{reason, v1};
use leasegate_tests::iceberg::{JAVA, list_of};
use leasegate_tests::{in_process, rest};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic_types::StatusExt;

use crate::history::{Answer, Exchange, Outcome, Request, Stamp, tags};
use crate::plan::Kind;
use crate::sidecar::Sidecar;
use crate::world::{World, one_in, sleep};

#[derive(Clone)]
pub struct Link {
    pub world: Arc<World>,
    pub client: usize,
    pub sidecar: usize,
    /// Cancelled when the client's process dies.
    pub crashed: CancellationToken,
}

#[derive(PartialEq)]
enum Way {
    Out,
    Back,
}

/// Notes the end of an exchange, however that comes.
struct Ending<'a>(&'a World, usize);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        let now = self.0.stamp();
        if let Some(exchange) = self.0.history().exchanges.get_mut(self.1) {
            exchange.ended = now;
        }
    }
}

impl Link {
    fn is_cut(&self, kind: Kind) -> bool {
        matches!(kind, Kind::ClientCut { client, sidecar }
            if client == self.client && sidecar.is_none_or(|only| only == self.sidecar))
    }

    /// Carries one message. False if it is lost.
    async fn travel(&self, way: Way) -> bool {
        let world = &self.world;
        sleep(fastrand::u64(..3)).await;
        let fades = |kind| matches!(kind, Kind::Fading { .. }) && kind.hits_client(self.client);
        match world.fault(fades) {
            Some(fault) if world.now() > fault.during.start + world.plan.ttl / 2 => return false,
            Some(_) if way == Way::Back => sleep(fastrand::u64(..world.plan.ttl / 2)).await,
            _ => {}
        }
        if world
            .fault(|kind| kind == Kind::BadLink(self.client))
            .is_some()
        {
            match fastrand::u8(..4) {
                0 => return false,
                1 => {}
                _ => sleep(fastrand::u64(..world.plan.ttl * 2 / 3)).await,
            }
        }
        // TCP delivers it when the partition heals, unless the connection was given up.
        if world.fault(|kind| self.is_cut(kind)).is_some() && one_in(2) {
            return false;
        }
        let held = |kind| self.is_cut(kind) || kind == Kind::SidecarPause(self.sidecar);
        world.outlast(held).await;
        true
    }

    async fn client_running(&self) {
        let paused = |kind| kind == Kind::ClientPause(self.client);
        self.world.outlast(paused).await;
        if self.crashed.is_cancelled() {
            pending().await
        }
    }

    /// A machine that has gone says nothing; a process that has gone resets its connections.
    async fn broken(&self) -> Error {
        let sidecar = self.sidecar;
        let silent = Kind::SidecarCrash {
            sidecar,
            silent: true,
        };
        self.world.outlast(|kind| kind == silent).await;
        sleep(1).await;
        Error::Unknown("connection reset".into())
    }

    /// Sends a request, which lives on by itself, and waits for its reply.
    async fn exchange<T, F>(
        &self,
        request: Request,
        serve: impl FnOnce(Arc<Sidecar>) -> F + Send + 'static,
    ) -> Result<T, Error>
    where
        T: Send + 'static,
        F: Future<Output = (Answer, T)> + Send,
    {
        self.client_running().await;
        let (mut caller, reply) = oneshot::channel();
        let link = self.clone();
        tokio::spawn(async move {
            if !link.travel(Way::Out).await {
                return caller.closed().await;
            }
            let hung_up = async {
                caller.closed().await;
                if !link.travel(Way::Out).await {
                    pending().await
                }
            };
            let served = tokio::select! {
                biased;
                served = link.serve(request, serve) => served,
                () = hung_up => return,
            };
            let reply = match served {
                Some(reply) => Ok(reply),
                None => Err(link.broken().await),
            };
            match link.travel(Way::Back).await {
                true => _ = caller.send(reply),
                false => caller.closed().await,
            }
        });
        // The sender goes early only when the run is over.
        let Ok(reply) = reply.await else {
            return pending().await;
        };
        self.client_running().await;
        reply
    }

    /// `None` if the sidecar is down, or dies first.
    async fn serve<T, F: Future<Output = (Answer, T)>>(
        &self,
        request: Request,
        serve: impl FnOnce(Arc<Sidecar>) -> F,
    ) -> Option<T> {
        let (world, sidecar) = (&self.world, self.sidecar);
        let process = world.sidecar(sidecar)?;
        let exchange = Exchange {
            sidecar,
            request,
            arrived: world.stamp(),
            answer: None,
            ended: Stamp::NEVER,
        };
        let id = world.history().exchanges.len();
        world.history().exchanges.push(exchange);
        let _ending = Ending(world, id);
        let killed = process.killed.clone();
        let (answer, reply) = tokio::select! {
            biased;
            () = killed.cancelled() => return None,
            served = Caller::unique().run(serve(process)) => served,
        };
        world.history().exchanges[id].answer = Some((world.stamp(), answer));
        Some(reply)
    }

    /// One call of Paimon's REST protocol. `None` if no reply came.
    pub async fn rest(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Option<(StatusCode, Value)> {
        let snapshot = &body["snapshot"];
        let request = match (snapshot["uuid"].as_str(), snapshot["commitUser"].as_str()) {
            (Some(tag), Some(user)) if tag.starts_with("<#") => {
                Request::Commit(tag.into(), user.into())
            }
            _ => match body["commitUser"].as_str() {
                Some(user) if path.ends_with("/release") => Request::Unlock(user.into()),
                Some(user) => Request::Lock(user.into()),
                None => Request::Other,
            },
        };
        let (path, body) = (path["databases".len()..].to_owned(), body.clone());
        let serve = move |sidecar: Arc<Sidecar>| async move {
            let reply =
                in_process::call(sidecar.rest.as_ref().unwrap(), method, &path, &body).await;
            let (status, body) = (StatusCode::from_u16(reply.status).unwrap(), reply.body);
            let answer = match status {
                StatusCode::OK if body["success"] == false => Answer::NotPublished,
                StatusCode::OK if body["acquired"] == true => {
                    Answer::Locked(body["leaseMillis"].as_u64().unwrap())
                }
                StatusCode::OK => Answer::Outcome(Outcome::Done),
                StatusCode::INTERNAL_SERVER_ERROR => Answer::Outcome(Outcome::Unknown),
                _ => Answer::Outcome(Outcome::Refused),
            };
            (answer, (status, body))
        };
        let patience = crate::world::ms(2 * self.world.plan.ttl);
        let reply = tokio::time::timeout(patience, self.exchange(request, serve)).await;
        reply.ok()?.ok()
    }

    /// One call of Iceberg's REST protocol: a commit, or without a body a load.
    pub async fn iceberg(
        &self,
        path: &str,
        is_java: bool,
        commit: Option<&Value>,
    ) -> Option<rest::Answer> {
        let list = commit.and_then(|it| list_of(it).as_str());
        let request = list.map_or(Request::Other, |it| Request::Append(it.into()));
        let method = commit.map_or(Method::GET, |_| Method::POST);
        let (path, body) = (
            format!("/iceberg{path}"),
            commit.cloned().unwrap_or_default(),
        );
        let mut call = http::Request::builder().method(method).uri(&path);
        if is_java {
            call = call.header(JAVA.0, JAVA.1);
        }
        let world = self.world.clone();
        let serve = move |sidecar: Arc<Sidecar>| async move {
            let reply = in_process::send(sidecar.rest.as_ref().unwrap(), call, &body).await;
            let mut copy = world.iceberg.lock().unwrap().clone();
            let could_land = !body.is_null() && copy.answer("POST", &path, &body).0 < 300;
            let status = reply.status;
            (Answer::Status { status, could_land }, reply)
        };
        let patience = crate::world::ms(2 * self.world.plan.ttl);
        let reply = tokio::time::timeout(patience, self.exchange(request, serve)).await;
        reply.ok()?.ok()
    }
}

#[async_trait]
impl Transport for Link {
    fn name(&self) -> &str {
        ["sidecar 0", "sidecar 1", "sidecar 2"][self.sidecar]
    }

    async fn ready(&self) -> Result<(), Error> {
        let silent = Kind::SidecarCrash {
            sidecar: self.sidecar,
            silent: true,
        };
        let seems_up = self.world.fault(|kind| kind == silent).is_some();
        match seems_up || self.world.sidecar(self.sidecar).is_some() {
            true => Ok(()),
            false => Err(Error::Unavailable("connection refused".into())),
        }
    }

    async fn call(&self, call: Call) -> Result<Reply, Error> {
        let request = Request::Lease(call.clone());
        let serve = |sidecar: Arc<Sidecar>| async move {
            let reply = sidecar.leases.dispatch(call).await;
            let reply = reply.unwrap_or_else(|failure| Reply::Failure(failure.into()));
            (Answer::Lease(reply.clone()), reply)
        };
        self.exchange(request, serve).await
    }

    async fn metadata(&self, call: wire::Call) -> Result<Result<wire::Reply, Status>, Error> {
        let write = |bytes: &[u8], token| tags(bytes).pop().map(|tag| Request::Write(tag, token));
        let leaf = |path: &[v1::Segment]| path.last().unwrap().name.clone().into_bytes();
        let request = match &call {
            wire::Call::Alter(alter) => write(&alter.body, alter.token),
            wire::Call::Create(create) => write(&leaf(&create.path), 0),
            wire::Call::Rename(rename) => write(&leaf(&rename.to), rename.token),
            _ => None,
        };
        let reads_log = matches!(&call, wire::Call::Get(get) if leaf(&get.path) == b"log");
        let serve = move |sidecar: Arc<Sidecar>| async move {
            let reply = dispatch(&sidecar.metadata, call).await;
            let answer = match &reply {
                Ok(wire::Reply::Entity(Some(log))) if reads_log => Answer::Log(log.body.clone()),
                Ok(_) => Answer::Outcome(Outcome::Done),
                Err(status) => {
                    Answer::Outcome(outcome(&status.get_details_error_info().unwrap().reason))
                }
            };
            (answer, reply)
        };
        self.exchange(request.unwrap_or(Request::Other), serve)
            .await
    }
}

/// What an error with this reason says of its call.
pub fn outcome(reason: &str) -> Outcome {
    match reason {
        reason::OUTCOME_UNKNOWN => Outcome::Unknown,
        _ => Outcome::Refused,
    }
}

async fn dispatch(service: &Service, call: wire::Call) -> Result<wire::Reply, Status> {
    use tonic::Request as Grpc;
    use wire::Call::*;
    Ok(wire::Reply::Entity(match call {
        Create(call) => service.create(Grpc::new(call)).await?.into_inner().entity,
        Get(call) => service.get(Grpc::new(call)).await?.into_inner().entity,
        Alter(call) => service.alter(Grpc::new(call)).await?.into_inner().entity,
        Rename(call) => service.rename(Grpc::new(call)).await?.into_inner().entity,
        Drop(call) => MetadataService::drop(service, Grpc::new(call))
            .await
            .map(|_| None)?,
        other => unreachable!("no actor sends {other:?}"),
    }))
}
