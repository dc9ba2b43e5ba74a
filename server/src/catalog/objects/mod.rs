//! Views and functions. Each is one entity in its database, whose body is its JSON, and has no
//! files but its card. A sidecar that knows only store format 1 passes over entities of these kinds.

mod content;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use content::Object;
pub use content::{Function, View};

use super::audit::{self, Audit};
use super::databases::{check_database, check_name};
use super::error::corrupt;
use super::state::{Attempts, database_path};
use super::{Builtin, Result};
use crate::metadata::{Entity, Segment};
use crate::paimon::Call;
use crate::rest::{Reply, RestError};

/// Unlike a table's, it cannot name a branch.
#[derive(Deserialize)]
struct Name {
    database: String,
    object: String,
}

#[derive(Deserialize)]
struct CreateView {
    identifier: Name,
    schema: View,
}

#[derive(Deserialize)]
struct CreateFunction {
    name: String,
    #[serde(flatten)]
    function: Function,
}

#[derive(Deserialize)]
struct Alter<C> {
    changes: Vec<C>,
}

#[derive(Deserialize)]
struct Rename {
    source: Name,
    destination: Name,
}

#[derive(Serialize)]
struct Description {
    name: String,
    #[serde(flatten)]
    content: Value,
    #[serde(flatten)]
    audit: Audit,
}

fn body(object: &impl Object) -> Vec<u8> {
    json!(object).to_string().into_bytes()
}

fn parse<T: Object>(entity: &Entity) -> Result<T> {
    serde_json::from_slice(&entity.body).map_err(|error| corrupt(&entity.path, error))
}

impl Builtin {
    /// Flink asks whether each column's name is a function, and takes only this 404 for a no.
    async fn object<T: Object>(&self, database: &str, name: &str) -> Result<Entity> {
        let mut found = None;
        if [database, name].iter().all(|it| check_name("", it).is_ok()) {
            let path = database_path(database).child(T::KIND, name);
            found = self.find(path).await?;
        }
        found.ok_or_else(|| RestError::not_found(T::RESOURCE, format!("{database}.{name}")))
    }

    pub(super) async fn create_view(&self, database: &str, call: &Call) -> Result<()> {
        let CreateView { identifier, schema } = call.json()?;
        check_database(database, &identifier.database)?;
        (self.create_object(database, &identifier.object, schema, call)).await
    }

    pub(super) async fn create_function(&self, database: &str, call: &Call) -> Result<()> {
        let CreateFunction { name, function } = call.json()?;
        self.create_object(database, &name, function, call).await
    }

    async fn create_object<T: Object>(
        &self,
        database: &str,
        name: &str,
        mut object: T,
        call: &Call,
    ) -> Result<()> {
        check_name(T::KIND, name)?;
        object.prepare()?;
        let segment = Segment::new(T::KIND, name);
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let (mut txn, database) = self.vacancy(database, &segment).await?;
            let entity = txn.create(&database, segment.clone(), body(&object))?;
            audit::created(&mut txn, &entity, call);
            if self.commit_with_card(txn, &entity).await? {
                return Ok(());
            }
        }
    }

    async fn describe_object<T: Object>(&self, database: &str, name: &str) -> Result<Description> {
        let entity = self.object::<T>(database, name).await?;
        let object: T = parse(&entity)?;
        Ok(Description {
            name: name.to_owned(),
            content: object.shown(&entity.id),
            audit: self.audit(&entity, &entity, object.options()).await?,
        })
    }

    pub(super) async fn get_object<T: Object>(&self, database: &str, name: &str) -> Result<Reply> {
        Reply::json(&self.describe_object::<T>(database, name).await?)
    }

    pub(super) async fn list_objects<T: Object>(
        &self,
        database: &str,
        call: &Call,
    ) -> Result<Reply> {
        let key = format!("{}Details", T::KIND);
        let describe = |name: String| async move {
            self.describe_object::<T>(database, &name).await.map(Some)
        };
        (self.list_described(database, T::KIND, &key, call, describe)).await
    }

    pub(super) async fn alter_object<T: Object>(
        &self,
        database: &str,
        name: &str,
        call: &Call,
    ) -> Result<()> {
        let Alter::<T::Change> { changes } = call.json()?;
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let entity = self.object::<T>(database, name).await?;
            let mut object: T = parse(&entity)?;
            (changes.iter()).try_for_each(|change| object.apply(change.clone()))?;
            let mut txn = self.metadata.begin();
            let altered = txn.alter(&entity, body(&object))?;
            audit::updated(&mut txn, &altered, call);
            if self.commit_with_card(txn, &entity).await? {
                return Ok(());
            }
        }
    }

    pub(super) async fn rename_view(&self, call: &Call) -> Result<()> {
        let Rename {
            source: from,
            destination: to,
        } = call.json()?;
        check_name(View::KIND, &to.object)?;
        let segment = Segment::new(View::KIND, &to.object);
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let view = self.object::<View>(&from.database, &from.object).await?;
            let (mut txn, database) = self.vacancy(&to.database, &segment).await?;
            let renamed = txn.rename(&view, &database, segment.clone())?;
            audit::updated(&mut txn, &renamed, call);
            if self.commit_with_card(txn, &view).await? {
                return Ok(());
            }
        }
    }

    pub(super) async fn drop_object<T: Object>(
        &self,
        database: &str,
        name: &str,
        call: &Call,
    ) -> Result<()> {
        let mut attempts = Attempts::default();
        loop {
            attempts.next().await?;
            let entity = self.object::<T>(database, name).await?;
            let mut txn = self.metadata.begin();
            txn.drop_tree(&entity);
            if self.commit_with_card(txn, &entity).await? {
                let id = format!("id {}", entity.id);
                audit::log(
                    call,
                    "dropped",
                    T::KIND,
                    format_args!("{database}.{name}"),
                    id,
                );
                return Ok(());
            }
        }
    }
}
