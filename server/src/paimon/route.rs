//! The one list of Paimon's REST routes, with what each does and to what.

use super::Identifier;
use crate::rest::RestError;

/// A request's route, with the names in its path decoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    Config,
    ListDatabases,
    CreateDatabase,
    GetDatabase(String),
    AlterDatabase(String),
    DropDatabase(String),
    ListTables(String),
    ListTableDetails(String),
    CreateTable(String),
    ListAllTables,
    GetTableById(String),
    RenameTable,
    GetTable(Identifier),
    AlterTable(Identifier),
    DropTable(Identifier),
    Commit(Identifier),
    AcquireLock(Identifier),
    RenewLock(Identifier),
    ReleaseLock(Identifier),
    GetHead(Identifier),
    ListSnapshots(Identifier),
    GetSnapshot(Identifier, String),
    ListSchemas(Identifier),
    GetSchema(Identifier, String),
    Rollback(Identifier),
    ListPartitions(Identifier),
    ListTags(Identifier),
    CreateTag(Identifier),
    GetTag(Identifier, String),
    DropTag(Identifier, String),
    ListBranches(Identifier),
    CreateBranch(Identifier),
    DropBranch(Identifier, String),
    ForwardBranch(Identifier, String),
    ReplaceTable(Identifier),
    RollbackSchema(Identifier),
    CreatePartitions(Identifier),
    DropPartitions(Identifier),
    MarkPartitions(Identifier),
    ListPartitionsByNames(Identifier),
    ListPartitionsByFilter(Identifier),
    ListConsumers(Identifier),
    ResetConsumer(Identifier),
    ListAllViews,
    RenameView,
    ListViews(String),
    CreateView(String),
    ListViewDetails(String),
    GetView(String, String),
    AlterView(String, String),
    DropView(String, String),
    ListAllFunctions,
    ListFunctions(String),
    CreateFunction(String),
    ListFunctionDetails(String),
    GetFunction(String, String),
    AlterFunction(String, String),
    DropFunction(String, String),
    RegisterTable(String),
    Adopt,
    ListDropped,
    Undrop,
    Export,
    /// A call that only an upstream can answer.
    Other,
}

/// What a route does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Read,
    Lease,
    Write,
}

/// Where a request names what it acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Nowhere: it touches no database.
    Nothing,
    /// Nowhere: it may touch any database.
    Catalog,
    /// The path's `{database}`.
    Database,
    /// The path's `{database}` and `{table}`.
    Table,
    /// The body's `name`, a database.
    BodyDatabase,
    /// The body's `identifier`, and the path's `{database}`.
    BodyIdentifier,
    /// The body's `source` and `destination`.
    BodyRename,
}

/// One row of [`ROUTES`].
#[derive(Debug)]
pub struct RouteSpec {
    pub method: &'static str,
    pub pattern: &'static str,
    pub action: Action,
    pub scope: Scope,
    shape: Shape,
}

/// How a row's [`Route`] is made from the path.
#[derive(Debug)]
enum Shape {
    Fixed(Route),
    Database(fn(String) -> Route),
    DatabaseItem(fn(String, String) -> Route),
    Item(fn(String) -> Route),
    Table(fn(Identifier) -> Route),
    TableItem(fn(Identifier, String) -> Route),
}

macro_rules! pattern {
    (R $tail:literal) => {
        concat!("/v1", $tail)
    };
    (P $tail:literal) => {
        concat!("/v1/{prefix}", $tail)
    };
    (D $tail:literal) => {
        concat!("/v1/{prefix}/databases/{database}", $tail)
    };
    (T $tail:literal) => {
        concat!("/v1/{prefix}/databases/{database}/tables/{table}", $tail)
    };
}

macro_rules! routes {
    ($($method:ident $base:ident $tail:literal $action:ident $scope:ident $shape:ident($route:ident);)*) => {
        &[$(RouteSpec {
            method: stringify!($method),
            pattern: pattern!($base $tail),
            action: Action::$action,
            scope: Scope::$scope,
            shape: Shape::$shape(Route::$route),
        }),*]
    };
}

/// Every route of Paimon's REST protocol, and ours under `leasegate`. No two match one request.
pub static ROUTES: &[RouteSpec] = routes! {
    GET    R "/config"                     Read  Nothing        Fixed(Config);
    GET    P "/databases"                  Read  Catalog        Fixed(ListDatabases);
    POST   P "/databases"                  Write BodyDatabase   Fixed(CreateDatabase);
    GET    P "/tables"                     Read  Catalog        Fixed(ListAllTables);
    GET    P "/tables/id/{item}"           Read  Catalog        Item(GetTableById);
    POST   P "/tables/rename"              Write BodyRename     Fixed(RenameTable);
    GET    D ""                            Read  Database       Database(GetDatabase);
    POST   D ""                            Write Database       Database(AlterDatabase);
    DELETE D ""                            Write Database       Database(DropDatabase);
    GET    D "/tables"                     Read  Database       Database(ListTables);
    POST   D "/tables"                     Write BodyIdentifier Database(CreateTable);
    POST   D "/register"                   Write BodyIdentifier Database(RegisterTable);
    GET    D "/table-details"              Read  Database       Database(ListTableDetails);
    GET    T ""                            Read  Table          Table(GetTable);
    POST   T ""                            Write Table          Table(AlterTable);
    DELETE T ""                            Write Table          Table(DropTable);
    POST   T "/commit"                     Write Table          Table(Commit);
    POST   T "/commit-lock"                Lease Table          Table(AcquireLock);
    POST   T "/commit-lock/renew"          Lease Table          Table(RenewLock);
    POST   T "/commit-lock/release"        Lease Table          Table(ReleaseLock);
    GET    T "/snapshot"                   Read  Table          Table(GetHead);
    GET    T "/snapshots"                  Read  Table          Table(ListSnapshots);
    GET    T "/snapshots/{item}"           Read  Table          TableItem(GetSnapshot);
    GET    T "/schemas"                    Read  Table          Table(ListSchemas);
    GET    T "/schemas/{item}"             Read  Table          TableItem(GetSchema);
    POST   T "/rollback"                   Write Table          Table(Rollback);
    GET    T "/partitions"                 Read  Table          Table(ListPartitions);
    GET    T "/tags"                       Read  Table          Table(ListTags);
    POST   T "/tags"                       Write Table          Table(CreateTag);
    GET    T "/tags/{item}"                Read  Table          TableItem(GetTag);
    DELETE T "/tags/{item}"                Write Table          TableItem(DropTag);
    GET    T "/branches"                   Read  Table          Table(ListBranches);
    POST   T "/branches"                   Write Table          Table(CreateBranch);
    DELETE T "/branches/{item}"            Write Table          TableItem(DropBranch);
    POST   T "/branches/{item}/forward"    Write Table          TableItem(ForwardBranch);
    POST   T "/replace"                    Write Table          Table(ReplaceTable);
    POST   T "/rollback-schema"            Write Table          Table(RollbackSchema);
    POST   T "/partitions"                 Write Table          Table(CreatePartitions);
    POST   T "/partitions/drop"            Write Table          Table(DropPartitions);
    POST   T "/partitions/mark"            Write Table          Table(MarkPartitions);
    POST   T "/partitions/list-by-names"   Read  Table          Table(ListPartitionsByNames);
    POST   T "/partitions/list-by-filter"  Read  Table          Table(ListPartitionsByFilter);
    GET    T "/consumers"                  Read  Table          Table(ListConsumers);
    POST   T "/consumers/reset"            Write Table          Table(ResetConsumer);

    POST   T "/branches/{item}/rename"     Write Table          Fixed(Other);
    GET    T "/token"                      Read  Table          Fixed(Other);
    POST   T "/auth"                       Read  Table          Fixed(Other);

    POST   P "/leasegate/adopt"            Write Catalog        Fixed(Adopt);
    GET    P "/leasegate/dropped"          Read  Catalog        Fixed(ListDropped);
    POST   P "/leasegate/undrop"           Write BodyRename     Fixed(Undrop);
    POST   P "/leasegate/export"           Write Catalog        Fixed(Export);

    GET    P "/views"                      Read  Catalog        Fixed(ListAllViews);
    POST   P "/views/rename"               Write BodyRename     Fixed(RenameView);
    GET    D "/views"                      Read  Database       Database(ListViews);
    POST   D "/views"                      Write BodyIdentifier Database(CreateView);
    GET    D "/view-details"               Read  Database       Database(ListViewDetails);
    GET    D "/views/{item}"               Read  Database       DatabaseItem(GetView);
    POST   D "/views/{item}"               Write Database       DatabaseItem(AlterView);
    DELETE D "/views/{item}"               Write Database       DatabaseItem(DropView);
    GET    P "/functions"                  Read  Catalog        Fixed(ListAllFunctions);
    GET    D "/functions"                  Read  Database       Database(ListFunctions);
    POST   D "/functions"                  Write Database       Database(CreateFunction);
    GET    D "/function-details"           Read  Database       Database(ListFunctionDetails);
    GET    D "/functions/{item}"           Read  Database       DatabaseItem(GetFunction);
    POST   D "/functions/{item}"           Write Database       DatabaseItem(AlterFunction);
    DELETE D "/functions/{item}"           Write Database       DatabaseItem(DropFunction);
};

/// A request's row of [`ROUTES`], and the decoded names in its path. Those it lacks are empty.
#[derive(Clone, Debug)]
pub struct Matched {
    pub spec: &'static RouteSpec,
    pub database: String,
    /// The object name, with any `$branch_b`.
    pub table: String,
    pub item: String,
}

impl Matched {
    /// Finds the row for a method and an undecoded path.
    pub fn find(method: &str, path: &str) -> Result<Option<Self>, RestError> {
        let fits = |spec: &&RouteSpec| {
            spec.method == method
                && spec.pattern.split('/').count() == path.split('/').count()
                && spec
                    .pattern
                    .split('/')
                    .zip(path.split('/'))
                    .all(|(wanted, found)| {
                        if wanted.starts_with('{') {
                            !found.is_empty()
                        } else {
                            wanted == found
                        }
                    })
        };
        let Some(spec) = ROUTES.iter().find(fits) else {
            return Ok(None);
        };
        let part = |name| {
            let mut pairs = spec.pattern.split('/').zip(path.split('/'));
            decode(
                pairs
                    .find(|(wanted, _)| *wanted == name)
                    .map_or("", |(_, found)| found),
            )
        };
        Ok(Some(Self {
            spec,
            database: part("{database}")?,
            table: part("{table}")?,
            item: part("{item}")?,
        }))
    }

    pub fn route(&self) -> Result<Route, RestError> {
        let table = || Identifier::parse(&self.database, &self.table);
        Ok(match &self.spec.shape {
            Shape::Fixed(route) => route.clone(),
            Shape::Database(route) => route(self.database.clone()),
            Shape::DatabaseItem(route) => route(self.database.clone(), self.item.clone()),
            Shape::Item(route) => route(self.item.clone()),
            Shape::Table(route) => route(table()?),
            Shape::TableItem(route) => route(table()?, self.item.clone()),
        })
    }
}

/// Paimon's clients form-encode each path segment, so `+` is a space.
fn decode(segment: &str) -> Result<String, RestError> {
    percent_encoding::percent_decode_str(&segment.replace('+', " "))
        .decode_utf8()
        .map(String::from)
        .map_err(|_| RestError::invalid(format!("the path segment {segment} is not UTF-8")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_is_found_by_its_own_path() {
        for spec in ROUTES {
            let found = Matched::find(spec.method, spec.pattern).unwrap().unwrap();
            assert!(
                std::ptr::eq(found.spec, spec),
                "{} {}",
                spec.method,
                spec.pattern
            );
        }
    }

    #[test]
    fn names_are_split_before_they_are_decoded() {
        let path = "/v1/p/databases/a+b%2B%C3%A9%2Fc/tables/t%24branch_b/commit";
        let route = Matched::find("POST", path)
            .unwrap()
            .unwrap()
            .route()
            .unwrap();
        assert_eq!(
            route,
            Route::Commit(Identifier::parse("a b+é/c", "t$branch_b").unwrap())
        );
    }
}
