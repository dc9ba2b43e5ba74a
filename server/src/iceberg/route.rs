//! The routes of Iceberg's REST protocol. One that is not here is passed on all the same.

use http::Method;

use super::{Identifier, MOUNT};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Config,
    Login,
    LoadNamespace,
    List,
    /// These two are about what the path names.
    Read,
    Write,
    /// The body names a new table or view, in the namespace that the path names.
    Create,
    WriteByBody,
    Commit,
    Transaction,
}

impl Kind {
    pub fn writes(self) -> bool {
        use Kind::*;
        !matches!(self, Config | Login | LoadNamespace | List | Read)
    }
}

/// What comes before each pattern of [`ROUTES`].
const BASE: &str = "/iceberg/v1/{prefix}/";

macro_rules! routes {
    ($($method:literal $tail:literal $kind:ident,)+) => {
        &[$(($method, concat!("/iceberg/v1/{prefix}/", $tail), Kind::$kind)),+]
    };
}

/// A HEAD is routed as a GET.
const ROUTES: &[(&str, &str, Kind)] = routes![
    "GET" "namespaces" List,
    "POST" "namespaces" WriteByBody,
    "GET" "namespaces/{namespace}" LoadNamespace,
    "DELETE" "namespaces/{namespace}" Write,
    "POST" "namespaces/{namespace}/properties" Write,
    "POST" "namespaces/{namespace}/register" Create,
    "POST" "namespaces/{namespace}/register-view" Create,
    "GET" "namespaces/{namespace}/tables" List,
    "POST" "namespaces/{namespace}/tables" Create,
    "GET" "namespaces/{namespace}/tables/{name}" Read,
    "POST" "namespaces/{namespace}/tables/{name}" Commit,
    "DELETE" "namespaces/{namespace}/tables/{name}" Write,
    "GET" "namespaces/{namespace}/tables/{name}/credentials" Read,
    "POST" "namespaces/{namespace}/tables/{name}/sign" Read,
    "POST" "namespaces/{namespace}/tables/{name}/metrics" Read,
    "POST" "namespaces/{namespace}/tables/{name}/plan" Read,
    "GET" "namespaces/{namespace}/tables/{name}/plan/{plan}" Read,
    "DELETE" "namespaces/{namespace}/tables/{name}/plan/{plan}" Read,
    "POST" "namespaces/{namespace}/tables/{name}/tasks" Read,
    "GET" "namespaces/{namespace}/views" List,
    "POST" "namespaces/{namespace}/views" Create,
    "GET" "namespaces/{namespace}/views/{name}" Read,
    "POST" "namespaces/{namespace}/views/{name}" Commit,
    "DELETE" "namespaces/{namespace}/views/{name}" Write,
    "POST" "tables/rename" WriteByBody,
    "POST" "views/rename" WriteByBody,
    "POST" "transactions/commit" Transaction,
];

const WITHOUT_PREFIX: [(&str, &str, Kind); 2] = [
    ("GET", "/iceberg/v1/config", Kind::Config),
    ("POST", "/iceberg/v1/oauth/tokens", Kind::Login),
];

/// The words at which a prefix ends.
const ROOTS: [&str; 4] = ["namespaces", "tables", "views", "transactions"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Matched {
    pub method: &'static str,
    pub pattern: &'static str,
    pub kind: Kind,
    /// The path up to its prefix, with a final slash.
    pub catalog: String,
    pub name: Identifier,
}

impl Matched {
    pub fn find(method: &Method, path: &str) -> Option<Self> {
        let asked = if method == Method::HEAD {
            "GET"
        } else {
            method.as_str()
        };
        let found = |&(method, pattern, kind), catalog, name| Self {
            method,
            pattern,
            kind,
            catalog,
            name,
        };
        if let Some(route) = (WITHOUT_PREFIX.iter()).find(|it| (it.0, it.1) == (asked, path)) {
            return Some(found(route, String::new(), Identifier::default()));
        }
        let segments = Vec::from_iter(path.strip_prefix(MOUNT)?.strip_prefix("/v1/")?.split('/'));
        if segments.contains(&"") {
            return None;
        }
        // A prefix has any number of segments, or is one of those words itself.
        let first_root = segments.iter().position(|it| ROOTS.contains(it))?;
        [first_root, 1].into_iter().find_map(|length| {
            let (prefix, rest) = segments.split_at(length);
            let mut routes = ROUTES.iter().filter(|route| route.0 == asked);
            let route = routes.find(|route| fits(&route.1[BASE.len()..], rest))?;
            let part = |index: usize| {
                rest.get(index)
                    .filter(|_| rest[0] == "namespaces")
                    .unwrap_or(&"")
            };
            let prefix: String = prefix.iter().flat_map(|it| [it, "/"]).collect();
            let name = Identifier::in_path(part(1), part(3));
            Some(found(route, format!("{MOUNT}/v1/{prefix}"), name))
        })
    }
}

fn fits(pattern: &str, segments: &[&str]) -> bool {
    let mut pairs = pattern.split('/').zip(segments);
    pattern.split('/').count() == segments.len()
        && pairs.all(|(wanted, given)| wanted == *given || wanted.starts_with('{'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_found_under_any_prefix_and_with_any_name() {
        for (prefix, tail, name) in [
            ("", "a/tables/t", "a.t"),
            ("lake/", "a%1Fb/tables/t%20u", "a.b.t u"),
            ("catalogs/12/", "a%2Eb/tables/t", "a.b.t"),
            ("tables/", "namespaces/tables/tables", "namespaces.tables"),
            ("namespaces/", "a/tables/t", "a.t"),
            ("", "tables/tables/namespaces", "tables.namespaces"),
        ] {
            let catalog = format!("/iceberg/v1/{prefix}");
            let found =
                Matched::find(&Method::POST, &format!("{catalog}namespaces/{tail}")).unwrap();
            assert_eq!(
                (found.kind, found.catalog, found.name.to_string()),
                (Kind::Commit, catalog, name.into())
            );
        }
        for path in [
            "/iceberg",
            "/iceberg/v1/",
            "/iceberg/v1/namespaces/a/tables/t/",
            "/v1/namespaces",
        ] {
            assert_eq!(Matched::find(&Method::POST, path), None);
        }
    }
}
