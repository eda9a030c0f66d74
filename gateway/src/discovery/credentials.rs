//! Where the Kubernetes API server is, and how the gateway signs in there.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use crate::config::{ClientTls, FileText, Files, KubernetesConfig};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct ApiAccess {
    pub server: Url,
    pub tls: ClientTls,
    pub token: Option<String>,
}

impl ApiAccess {
    /// Reads the files anew, since tokens and certificates are rotated.
    pub fn read(settings: &KubernetesConfig) -> Result<ApiAccess, String> {
        match &settings.kubeconfig {
            Some(file) => from_kubeconfig(&file.0).map_err(|why| format!("kubeconfig: {why}")),
            None => from_service_account(),
        }
    }
}

fn text_of(path: &Path) -> Result<String, String> {
    Files::default().text(path)
}

fn from_service_account() -> Result<ApiAccess, String> {
    let variable =
        |name| std::env::var(name).map_err(|_| "the gateway is not in a pod, so set `kubernetes.kubeconfig`");
    let (host, port) = (variable("KUBERNETES_SERVICE_HOST")?, variable("KUBERNETES_SERVICE_PORT")?);
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    let file = |name| text_of(&Path::new(SERVICE_ACCOUNT).join(name));
    Ok(ApiAccess {
        server: format!("https://{host}:{port}")
            .parse()
            .map_err(|error| format!("KUBERNETES_SERVICE_HOST: {error}"))?,
        token: Some(file("token")?),
        tls: ClientTls { ca_file: Some(FileText(file("ca.crt")?)), ..ClientTls::default() },
    })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Kubeconfig {
    current_context: Option<String>,
    contexts: Option<Vec<KubeEntry<KubeContext>>>,
    clusters: Option<Vec<KubeEntry<KubeCluster>>>,
    users: Option<Vec<KubeEntry<KubeUser>>>,
}

#[derive(Deserialize)]
struct KubeEntry<T> {
    name: String,
    #[serde(alias = "context", alias = "cluster", alias = "user")]
    value: T,
}

#[derive(Deserialize)]
struct KubeContext {
    cluster: String,
    #[serde(default)]
    user: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct KubeCluster {
    server: String,
    certificate_authority: Option<PathBuf>,
    certificate_authority_data: Option<String>,
    insecure_skip_tls_verify: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct KubeUser {
    token: Option<String>,
    #[serde(rename = "tokenFile")]
    token_file: Option<PathBuf>,
    client_certificate: Option<PathBuf>,
    client_certificate_data: Option<String>,
    client_key: Option<PathBuf>,
    client_key_data: Option<String>,
    exec: Option<IgnoredAny>,
    auth_provider: Option<IgnoredAny>,
}

fn named<T>(entries: Option<Vec<KubeEntry<T>>>, name: &str) -> Option<T> {
    entries?.into_iter().find(|entry| entry.name == name).map(|entry| entry.value)
}

fn from_kubeconfig(path: &Path) -> Result<ApiAccess, String> {
    // The parser's message would quote the file, which holds secrets.
    let file: Kubeconfig =
        serde_saphyr::from_str(&text_of(path)?).map_err(|_| "it is not a valid kubeconfig file")?;
    let context = named(file.contexts, &file.current_context.unwrap_or_default());
    let context = context.ok_or("its `current-context` names none of its contexts")?;
    let cluster = named(file.clusters, &context.cluster).ok_or("its context names none of its clusters")?;
    let user = named(file.users, &context.user).unwrap_or_default();
    if user.exec.is_some() || user.auth_provider.is_some() {
        return Err(
            "the gateway runs no sign-in plugin; give its user a token, a tokenFile or a certificate".into(),
        );
    }
    if cluster.insecure_skip_tls_verify {
        return Err("the gateway always verifies the server; give certificate-authority in place of insecure-skip-tls-verify".into());
    }
    let beside = |file: PathBuf| text_of(&path.with_file_name("").join(file));
    let pem = |file: Option<PathBuf>, data: Option<String>| match data {
        Some(data) => {
            let bytes =
                BASE64_STANDARD.decode(data.trim()).map_err(|_| "a certificate or key is not in base64")?;
            Ok(Some(FileText(String::from_utf8_lossy(&bytes).into())))
        }
        None => file.map(|file| beside(file).map(FileText)).transpose(),
    };
    Ok(ApiAccess {
        server: cluster
            .server
            .parse()
            .map_err(|error| format!("its cluster's `server` is no URL: {error}"))?,
        tls: ClientTls {
            ca_file: pem(cluster.certificate_authority, cluster.certificate_authority_data)?,
            cert_file: pem(user.client_certificate, user.client_certificate_data)?,
            key_file: pem(user.client_key, user.client_key_data)?,
        },
        token: user.token_file.map(beside).transpose()?.or(user.token),
    })
}
