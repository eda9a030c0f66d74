//! The `kubernetes` settings, and what discovery finds.

use std::collections::BTreeMap;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::upstream::UpstreamConfig;
use super::values::FilePath;

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct KubernetesConfig {
    /// The label selector of the Services that become upstreams. Default `trunkline/upstream=true`.
    selector: Option<String>,
    /// The namespaces to look in. Default: all.
    pub namespaces: Vec<String>,
    /// A kubeconfig file, for a gateway outside the cluster. Default: the pod's service account.
    pub kubeconfig: Option<FilePath>,
    /// Settings for each discovered upstream, other than its address, names, secrets and credentials.
    #[schemars(with = "Option<UpstreamConfig>")]
    defaults: Option<IgnoredAny>,
}

impl KubernetesConfig {
    pub fn selector(&self) -> &str {
        self.selector.as_deref().unwrap_or("trunkline/upstream=true")
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace)
    }
}

/// What the API server and DNS last said.
#[derive(Clone, Default, PartialEq)]
pub struct Discovered {
    /// By namespace and name.
    pub services: BTreeMap<(String, String), KubernetesService>,
    /// For each host of an upstream with `replicas: dns`, its addresses, sorted.
    pub addresses: BTreeMap<String, Vec<IpAddr>>,
}

/// The parts of a Service that decide its upstream.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct KubernetesService {
    pub metadata: ServiceMetadata,
    pub spec: ServiceSpec,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceMetadata {
    pub namespace: String,
    pub name: String,
    /// In RFC 3339 and UTC, so it sorts as text.
    pub creation_timestamp: String,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceSpec {
    #[serde(rename = "type")]
    pub kind: String,
    pub external_name: Option<String>,
    pub ports: Vec<ServicePort>,
}

#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServicePort {
    pub name: Option<String>,
    pub port: u16,
    pub app_protocol: Option<String>,
}

impl KubernetesService {
    /// What the names of the gateway's annotations start with.
    pub const ANNOTATION_PREFIX: &str = "trunkline/";

    pub fn key(&self) -> (String, String) {
        (self.metadata.namespace.clone(), self.metadata.name.clone())
    }

    pub fn upstream_name(&self) -> String {
        format!("{}-{}", self.metadata.namespace, self.metadata.name)
    }
}
