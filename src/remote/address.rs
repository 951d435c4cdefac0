//! Where a remote is, and the client that reaches it.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, RetryConfig};
use url::Url;

use super::failure::{Failures, lasting};
use crate::error::Result;
use crate::model::Str;

#[derive(Clone)]
enum Service {
    Folder,
    S3,
    Google,
    Azure,
    #[cfg(test)]
    Given(Arc<dyn ObjectStore>),
}

#[derive(Clone)]
pub(super) struct Address {
    /// In one spelling, and free of credentials.
    pub(super) url: Str,
    pub(super) prefix: Path,
    service: Service,
    /// They come after the environment's.
    pub(super) options: Vec<(String, String)>,
}

/// Gives a builder of any service its settings. One that it does not know is an error if the caller
/// gave it, but the environment has many that are meant for other programs.
macro_rules! build {
    ($builder:expr, $address:expr, $settings:expr) => {{
        // A sync backs off by itself, and tells its caller why.
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(15),
            ..RetryConfig::default()
        };
        let mut builder = $builder.with_url($address.url.as_str()).with_retry(retry);
        for (name, value) in $settings {
            match name.to_ascii_lowercase().parse() {
                Ok(key) => builder = builder.with_config(key, value),
                Err(_) if $address.options.iter().any(|(given, _)| given == name) => {
                    return Err(lasting(&$address.url, format!("there is no option {name:?}")));
                }
                Err(_) => {}
            }
        }
        builder.build().map(|store| Arc::new(store) as Arc<dyn ObjectStore>)
    }};
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let Some((scheme, _)) = text.split_once("://") else { return Self::of_folder(text) };
        // The rest may hold a secret.
        let refused = |cause: &str| lasting(&format!("{scheme}://..."), cause);
        let url = Url::parse(text).map_err(|cause| refused(&format!("it is no URL: {cause}")))?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err(refused(
                "a URL must have no user, password or query; credentials and other settings come from the environment",
            ));
        }
        if url.fragment().is_some() {
            return Err(refused("write a # in a URL as %23"));
        }
        let service = match url.scheme() {
            "s3" => Service::S3,
            "gs" => Service::Google,
            "az" => Service::Azure,
            "file" => {
                let path =
                    url.to_file_path().map_err(|()| refused("a folder's URL is file:///PATH"))?;
                return Self::of_folder(&path.to_string_lossy());
            }
            _ => {
                return Err(refused(
                    "a remote is s3://BUCKET/PREFIX, gs://, az:// or a folder; for another server that speaks S3, set AWS_ENDPOINT_URL",
                ));
            }
        };
        let bucket = url.host_str().ok_or_else(|| refused("it names no bucket"))?;
        let prefix = Path::from_url_path(url.path()).map_err(|cause| lasting(text, cause))?;
        let url = format!("{}://{bucket}{}", url.scheme(), url.path().trim_end_matches('/')).into();
        Ok(Self { url, prefix, service, options: Vec::new() })
    }

    fn of_folder(text: &str) -> Result<Self> {
        let path = std::path::absolute(text).map_err(|cause| lasting(text, cause))?;
        // A URL resolves `..`, which the folder's client refuses.
        let url = Url::from_file_path(path).ok().and_then(|url| Url::parse(url.as_str()).ok());
        let found = url.and_then(|url| Some((url.to_file_path().ok()?, url)));
        let (path, url) = found.ok_or_else(|| lasting(text, "it is no path of a folder"))?;
        let prefix = Path::from_url_path(url.path()).map_err(|cause| lasting(text, cause))?;
        let url = path.components().as_path().to_string_lossy().into();
        Ok(Self { url, prefix, service: Service::Folder, options: Vec::new() })
    }

    #[cfg(test)]
    pub(super) fn given(store: Arc<dyn ObjectStore>) -> Self {
        let (url, service) = ("test://scene".into(), Service::Given(store));
        Self { url, prefix: "scene".into(), service, options: Vec::new() }
    }

    /// The defaults, then the service's environment variables, then the options.
    fn settings(&self, variables: &str) -> Result<Vec<(String, String)>> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        let mut given = Vec::from_iter(std::env::vars_os().filter_map(text));
        given.retain(|(name, value)| name.starts_with(variables) && !value.is_empty());
        // The client prefers some spellings to others, whatever their order.
        let is_endpoint = |name: &str| name.to_ascii_lowercase().contains("endpoint");
        if self.options.iter().any(|(name, _)| is_endpoint(name)) {
            given.retain(|(name, _)| !is_endpoint(name));
        }
        given.extend(self.options.iter().cloned());
        // The client's own limit would end a long upload over a slow link, at every try.
        let mut settings = vec![("timeout".to_owned(), "1day".to_owned())];
        for (name, value) in &given {
            // The client panics on these two.
            if value.contains(char::is_control) && !value.trim_start().starts_with('{') {
                let cause = format!("{name} holds a line break or another control character");
                return Err(lasting(&self.url, cause));
            }
            if is_endpoint(name) && !name.to_ascii_lowercase().contains("use_") {
                let url = Url::parse(value).ok().filter(|_| !value.contains(' '));
                match url.as_ref().map(|url| (url.scheme(), url.username(), url.password())) {
                    Some(("https", "", None)) => {}
                    Some(("http", "", None)) => settings.push(("allow_http".into(), "true".into())),
                    _ => {
                        let cause = format!("{name} must be like https://HOST:PORT, with no user");
                        return Err(lasting(&self.url, cause));
                    }
                }
            }
        }
        settings.extend(given);
        Ok(settings)
    }

    /// Makes no request.
    pub(super) fn client(&self) -> Result<(Arc<dyn ObjectStore>, Failures)> {
        let (settings, usual_key) = match self.service {
            Service::S3 => (self.settings("AWS_")?, Some("AWS_ACCESS_KEY_ID")),
            Service::Google => (self.settings("GOOGLE_")?, Some("GOOGLE_APPLICATION_CREDENTIALS")),
            Service::Azure => (self.settings("AZURE_")?, Some("AZURE_STORAGE_ACCOUNT_KEY")),
            _ => (Vec::new(), None),
        };
        let client = match &self.service {
            // By default it syncs nothing, and an upload would be acknowledged before it is durable.
            Service::Folder => Ok(Arc::new(LocalFileSystem::new().with_fsync(true)) as _),
            Service::S3 => build!(AmazonS3Builder::new(), self, &settings),
            Service::Google => build!(GoogleCloudStorageBuilder::new(), self, &settings),
            // Its `from_env` also reads the variables of a managed identity.
            Service::Azure => build!(MicrosoftAzureBuilder::from_env(), self, &settings),
            #[cfg(test)]
            Service::Given(store) => Ok(store.clone()),
        };
        let failures = Failures::new(self.url.clone(), &settings, usual_key);
        Ok((client.map_err(|error| failures.of_settings(&error))?, failures))
    }
}
