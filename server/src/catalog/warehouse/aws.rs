//! The `AWS_*` variables, with the two that object_store does not read.

use std::path::PathBuf;

use ini::Ini;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{Certificate, ClientOptions};

/// What is taken from a profile, unless a variable gives it.
const PROFILE_KEYS: [(&str, Key); 2] = [("region", Key::Region), ("endpoint_url", Key::Endpoint)];
/// These are taken together or not at all.
const CREDENTIALS: [(&str, Key); 3] = [
    ("aws_access_key_id", Key::AccessKeyId),
    ("aws_secret_access_key", Key::SecretAccessKey),
    ("aws_session_token", Key::Token),
];

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn from_environment() -> AmazonS3Builder {
    let mut s3 = AmazonS3Builder::from_env();
    if let Some(path) = variable("AWS_CA_BUNDLE") {
        // It may have been set for another program, so a bad one does not stop the sidecar.
        match with_roots(&path) {
            Ok(options) => s3 = s3.with_client_options(options),
            Err(cause) => tracing::warn!(path, cause, "AWS_CA_BUNDLE is not used"),
        }
    }
    if let Some(profile) = variable("AWS_PROFILE") {
        s3 = with_profile(s3, &profile);
    }
    s3
}

/// Options replace all that the builder has read, so they are read again.
fn with_roots(path: &str) -> Result<ClientOptions, String> {
    let pem = std::fs::read(path).map_err(|error| error.to_string())?;
    let roots = Certificate::from_pem_bundle(&pem).map_err(|error| error.to_string())?;
    let mut options = ClientOptions::new();
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        if let (true, Ok(Key::Client(key)), Some(value)) = (
            name.starts_with("AWS_"),
            name.to_lowercase().parse(),
            variable(&name),
        ) {
            options = options.with_config(key, value);
        }
    }
    Ok(roots
        .into_iter()
        .fold(options, ClientOptions::with_root_certificate))
}

fn with_profile(mut s3: AmazonS3Builder, profile: &str) -> AmazonS3Builder {
    let file = |name, usual: &str| {
        let usual = || Some(std::env::home_dir()?.join(".aws").join(usual));
        Ini::load_from_file_noescape(variable(name).map(PathBuf::from).or_else(usual)?).ok()
    };
    let credentials = file("AWS_SHARED_CREDENTIALS_FILE", "credentials");
    let config = file("AWS_CONFIG_FILE", "config");
    let section = match profile {
        "default" => profile.to_owned(),
        _ => format!("profile {profile}"),
    };
    let setting = |name: &str| {
        let secret = credentials
            .as_ref()
            .and_then(|it| it.get_from(Some(profile), name));
        secret.or_else(|| config.as_ref()?.get_from(Some(&section), name))
    };
    let mut keys = PROFILE_KEYS.to_vec();
    if s3.get_config_value(&Key::AccessKeyId).is_none() {
        match setting(CREDENTIALS[0].0) {
            Some(_) => keys.extend(CREDENTIALS),
            None => tracing::warn!(
                profile,
                "AWS_PROFILE names no profile with an access key, so the credentials of the pod \
                 or the machine are used: a profile's role, SSO or process is not"
            ),
        }
    }
    for (name, key) in keys {
        if let (None, Some(value)) = (s3.get_config_value(&key), setting(name)) {
            s3 = s3.with_config(key, value);
        }
    }
    s3
}
