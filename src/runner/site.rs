//! How this site reaches the outside: proxies, package mirrors and certificate authorities.

use std::env;
use std::path::PathBuf;

pub(super) const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY"];

const MIRRORS: [&str; 4] = [
    "pip_index_url",
    "pip_extra_index_url",
    "pip_trusted_host",
    "npm_config_registry",
];

/// Where Debian, Red Hat and SUSE keep the CA bundle.
const SYSTEM_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

/// The variables by which tools are told of the CA bundle.
const BUNDLE_VARIABLES: [&str; 6] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
];

/// The proxy variables that are set. They may hold passwords.
pub(super) fn proxies() -> Vec<(String, String)> {
    [in_either_case(&PROXIES), in_either_case(&["NO_PROXY"])].concat()
}

/// The variables of package mirrors that are set. They may hold passwords.
pub(super) fn mirrors() -> Vec<(String, String)> {
    in_either_case(&MIRRORS)
}

/// Tells every tool that the CA bundle is at `path`.
pub(super) fn bundle_variables(path: &str) -> [(String, String); 6] {
    BUNDLE_VARIABLES.map(|name| (name.into(), path.into()))
}

pub(super) fn ca_bundle() -> Option<PathBuf> {
    ca_bundle_or(env::var_os("SSL_CERT_FILE").map(PathBuf::from))
}

/// The `chosen` bundle if it exists, or else the system's.
pub(super) fn ca_bundle_or(chosen: Option<PathBuf>) -> Option<PathBuf> {
    chosen
        .into_iter()
        .chain(SYSTEM_BUNDLES.map(PathBuf::from))
        .filter(|path| path.is_file())
        .find_map(|path| path.canonicalize().ok())
}

fn in_either_case(names: &[&str]) -> Vec<(String, String)> {
    names
        .iter()
        .flat_map(|name| [name.to_ascii_lowercase(), name.to_ascii_uppercase()])
        .filter_map(|name| env::var(&name).ok().map(|value| (name, value)))
        .collect()
}
