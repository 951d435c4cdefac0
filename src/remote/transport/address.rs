//! Where a remote is, and the client that reaches it.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::path::Path;
use object_store::{ObjectStore, RetryConfig};
use url::Url;

use super::failure::{ErrorMapper, permanent};
use super::service::Service;
use crate::collections::Str;
use crate::error::Result;

#[derive(Clone)]
enum Kind {
    Folder,
    S3,
    Google,
    Azure,
    #[cfg(test)]
    Given(Arc<dyn ObjectStore>),
}

#[derive(Clone)]
pub(crate) struct Address {
    /// The URL or path in its canonical spelling, which has no credentials.
    pub(crate) url: Str,
    prefix: Path,
    kind: Kind,
    /// These override the environment's settings.
    pub(crate) options: Vec<(String, String)>,
}

/// S3 takes names of up to 1,024 bytes, and those of a remote's objects add up to 83.
const LONGEST_PREFIX: usize = 900;

/// Gives a builder of any service its settings. Makes one client to read, and one to write.
macro_rules! build {
    ($builder:expr, $address:expr, $settings:expr) => {{
        let mut builder = $builder.with_url($address.url.as_str());
        for (name, value) in $settings {
            if let Ok(key) = name.to_ascii_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
        }
        // The retry timeout counts from the first attempt, so any would leave a long download without a retry.
        // Writes get no retries, which the client would make too soon, or with a signature that is too old.
        [3, 0].map(|max_retries| {
            let retry =
                RetryConfig { max_retries, retry_timeout: Duration::MAX, ..RetryConfig::default() };
            builder.clone().with_retry(retry).build().map(|it| Arc::new(it) as Arc<dyn ObjectStore>)
        })
    }};
}

/// Whether it is `\\HOST\SHARE`, or the like with slashes, on a system where that would be a local path.
fn is_foreign_share(text: &str) -> bool {
    let is_absent = |host: &str| !std::path::Path::new("/").join(host).exists();
    let host = text.strip_prefix("//").and_then(|rest| rest.split('/').next());
    !cfg!(windows) && (text.starts_with(r"\\") || host.is_some_and(is_absent))
}

/// Whether it has only letters, digits and `punctuation`. The client panics on what no request can carry.
fn is_plain(text: &str, punctuation: &str) -> bool {
    text.len() <= LONGEST_PREFIX
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn is_endpoint(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    (name.contains("endpoint") && !name.contains("use_")) || name.ends_with("base_url")
}

/// The value as the client is to have it, or else what is wrong with it.
fn checked(name: &str, value: &str) -> std::result::Result<String, &'static str> {
    let name = name.to_ascii_lowercase();
    // These two settings hold whole files.
    let has_lines = name.ends_with("service_account_key") || name.ends_with("certificate");
    if value.contains(char::is_control) && !has_lines {
        return Err("holds a line break or another control character");
    }
    if name.ends_with("region") && !is_plain(value, "-_.") {
        return Err("must be like us-east-1");
    }
    if !is_endpoint(&name) {
        return Ok(value.into());
    }
    let url = Url::parse(value).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https") && is_plain(url.as_str(), ":/.-_~%[]")
    });
    let url = url.ok_or("must be like https://HOST:PORT, with no user or query")?;
    Ok(url.as_str().trim_end_matches('/').into())
}

impl Address {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let Some((scheme, _)) = text.split_once("://") else {
            let start = text.split(['/', '\\']).next().unwrap_or_default().to_ascii_lowercase();
            return match start.split_once(':') {
                // As a folder, it would quietly keep on this disk what was meant to leave it.
                Some((scheme @ ("s3" | "gs" | "az" | "file"), _)) => {
                    Err(permanent(&format!("{scheme}:..."), format!("a URL begins {scheme}://")))
                }
                // A single letter is a drive.
                Some((host, _)) if host.len() > 1 => Err(permanent(
                    "...:...",
                    "HOST:PATH is no remote; mount that folder, or write ./ before a name with a colon",
                )),
                _ => Self::of_folder(text),
            };
        };
        // The rest of the URL may hold a secret.
        let refused = |cause: &str| permanent(&format!("{scheme}://..."), cause);
        let url = Url::parse(text).map_err(|cause| refused(&format!("it is no URL: {cause}")))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(refused(
                "a URL must have no user, password or query; credentials and other settings come from the environment",
            ));
        }
        if url.fragment().is_some() {
            return Err(refused("write a # in a URL as %23"));
        }
        let kind = match url.scheme() {
            "s3" => Kind::S3,
            "gs" => Kind::Google,
            "az" => Kind::Azure,
            "file" => {
                let path =
                    url.to_file_path().map_err(|()| refused("a folder's URL is file:///PATH"))?;
                return Self::of_folder(path.to_str().ok_or_else(|| refused("it is not UTF-8"))?);
            }
            _ => {
                return Err(refused(
                    "a remote is s3://BUCKET/PREFIX, gs://, az:// or a folder; for another server that speaks S3, set AWS_ENDPOINT_URL",
                ));
            }
        };
        let bucket = url.host_str().ok_or_else(|| refused("it names no bucket"))?;
        if url.port().is_some() {
            return Err(refused("it names a bucket, and no server; set AWS_ENDPOINT_URL for that"));
        }
        if !is_plain(bucket, "-_.") || bucket.starts_with('.') {
            return Err(refused("a bucket's name has only letters, digits, and - _ or . between"));
        }
        let prefix = Path::from_url_path(url.path()).map_err(|cause| permanent(text, cause))?;
        // SeaweedFS stores it as a slash, and then lists nothing under the prefix.
        if prefix.as_ref().contains('\\') {
            return Err(refused("its prefix has a backslash, which not every server keeps"));
        }
        if prefix.as_ref().len() > LONGEST_PREFIX {
            return Err(refused(&format!("its prefix is longer than {LONGEST_PREFIX} bytes")));
        }
        let url = format!("{}://{bucket}{}", url.scheme(), url.path().trim_end_matches('/')).into();
        Ok(Self { url, prefix, kind, options: Vec::new() })
    }

    fn of_folder(text: &str) -> Result<Self> {
        if is_foreign_share(text) {
            return Err(permanent(text, "only Windows takes a UNC path; mount that share"));
        }
        if text.contains(char::is_control) {
            return Err(permanent(text, "it holds an illegal character"));
        }
        let path = std::path::absolute(text).map_err(|cause| permanent(text, cause))?;
        // After a symbolic link, only the file system knows where `..` leads.
        let up = path.ancestors().find(|part| part.ends_with(".."));
        let real =
            up.and_then(|up| Some(up.canonicalize().ok()?.join(path.strip_prefix(up).ok()?)));
        let path = real.unwrap_or(path);
        // A URL resolves any other `..`, so that the folder has one spelling.
        let url = Url::from_file_path(path).ok().and_then(|url| Url::parse(url.as_str()).ok());
        let path = url.and_then(|url| url.to_file_path().ok());
        let path = path.ok_or_else(|| permanent(text, "it is no path of a folder"))?;
        let url = path.components().as_path().to_string_lossy().into();
        Ok(Self { url, prefix: Path::default(), kind: Kind::Folder, options: Vec::new() })
    }

    #[cfg(test)]
    pub(crate) fn given(store: Arc<dyn ObjectStore>) -> Self {
        let (url, kind) = ("test://scene".into(), Kind::Given(store));
        Self { url, prefix: "scene".into(), kind, options: Vec::new() }
    }

    /// The defaults, then the service's environment variables, then the options. Each must name a `Key`.
    fn settings<Key: FromStr>(&self, variables: &str) -> Result<Vec<(String, String)>> {
        let is_known = |name: &str| {
            name.starts_with(variables) && name.to_ascii_lowercase().parse::<Key>().is_ok()
        };
        if let Some((name, _)) = self.options.iter().find(|(name, _)| !is_known(name)) {
            return Err(permanent(&self.url, format!("there is no option {name:?}")));
        }
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let mut given = Vec::from_iter(std::env::vars_os().filter_map(text));
        // Many variables are meant for other programs.
        given.retain(|(name, it)| is_known(name) && !it.is_empty());
        // The client prefers some spellings to others, whatever their order.
        if self.options.iter().any(|(name, _)| is_endpoint(name)) {
            given.retain(|(name, _)| !is_endpoint(name));
        }
        given.retain(|(name, _)| !self.options.iter().any(|(it, _)| it == name));
        given.extend(self.options.iter().cloned());
        // The client's own limit would end a long upload over a slow link, at every try.
        let mut settings = vec![("timeout".to_owned(), "1day".to_owned())];
        for (name, value) in given {
            let value = checked(&name, &value);
            let value = value.map_err(|fault| permanent(&self.url, format!("{name} {fault}")))?;
            if is_endpoint(&name) && value.starts_with("http:") {
                settings.insert(0, ("allow_http".into(), "true".into()));
            }
            settings.push((name, value));
        }
        Ok(settings)
    }

    /// Makes no request. There is no service if the remote is a folder.
    pub(super) fn service(&self) -> Result<(Option<Service>, ErrorMapper)> {
        let (settings, usual_key) = match self.kind {
            Kind::S3 => (self.settings::<AmazonS3ConfigKey>("AWS_")?, Some("AWS_ACCESS_KEY_ID")),
            Kind::Google => (
                self.settings::<GoogleConfigKey>("GOOGLE_")?,
                Some("GOOGLE_APPLICATION_CREDENTIALS"),
            ),
            Kind::Azure => {
                (self.settings::<AzureConfigKey>("AZURE_")?, Some("AZURE_STORAGE_ACCOUNT_KEY"))
            }
            _ => (Vec::new(), None),
        };
        let errors = ErrorMapper::new(self.url.clone(), &settings, usual_key);
        let clients = match &self.kind {
            Kind::Folder => return Ok((None, errors)),
            Kind::S3 => build!(AmazonS3Builder::new(), self, &settings),
            Kind::Google => build!(GoogleCloudStorageBuilder::new(), self, &settings),
            // Its `from_env` also reads the variables of a managed identity.
            Kind::Azure => build!(MicrosoftAzureBuilder::from_env(), self, &settings),
            #[cfg(test)]
            Kind::Given(store) => [Ok(store.clone()), Ok(store.clone())],
        };
        let [reader, writer] = clients.map(|it| it.map_err(|error| errors.of_settings(&error)));
        let prefix = self.prefix.clone();
        Ok((Some(Service { reader: reader?, writer: writer?, prefix }), errors))
    }
}
