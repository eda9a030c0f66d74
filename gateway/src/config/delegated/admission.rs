//! Decides which version of each delegated file and Service is in force.
//!
//! A source keeps the names and addresses that it has for as long as it claims them. What nobody has goes to the first
//! that claims it: files before Services, files by name, and Services by age.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::additions::Additions;
use super::claims::{Claim, ClaimTable};
use super::restrictions;
use crate::config::ConfigError;
use crate::config::main_config::MainConfig;

/// One version of a source, with all that it claims.
pub struct SourceVersion {
    pub additions: Additions,
    pub claims: Vec<Claim>,
}

impl std::ops::Deref for SourceVersion {
    type Target = Additions;

    fn deref(&self) -> &Additions {
        &self.additions
    }
}

/// A delegated file or a Service.
#[derive(Clone)]
pub struct Candidate {
    /// The file's absolute path, or words such as `Service tools/search`.
    pub source: Arc<Path>,
    latest: Result<Arc<SourceVersion>, ConfigError>,
    /// What was in force before.
    last_good: Option<Arc<SourceVersion>>,
    /// What `admit` has chosen.
    pub in_force: Option<Arc<SourceVersion>>,
}

/// A delegated file or Service whose present version is not in force.
#[derive(Clone)]
pub struct RefusedSource {
    pub source: Arc<Path>,
    pub error: ConfigError,
    /// Whether an earlier version is in force in its place.
    pub keeps_last_good: bool,
}

impl RefusedSource {
    pub fn is_file(&self) -> bool {
        self.source.is_absolute()
    }
}

impl Candidate {
    pub fn new(
        source: Arc<Path>,
        latest: Result<SourceVersion, ConfigError>,
        last_good: Option<Arc<SourceVersion>>,
    ) -> Candidate {
        Candidate { source, latest: latest.map(Arc::new), last_good, in_force: None }
    }

    /// The versions in force, by their sources.
    pub fn versions_in_force(candidates: &[Candidate]) -> HashMap<&Path, &Arc<SourceVersion>> {
        candidates.iter().filter_map(|it| Some((&*it.source, it.in_force.as_ref()?))).collect()
    }

    pub fn keep_version_in_force(&mut self) {
        self.last_good = self.in_force.clone();
    }

    /// Rules out the version that `admit` chose, since its upstreams can't be set up.
    pub fn reject_version_in_force(&mut self, error: ConfigError) {
        let is_in_force =
            |version: &Arc<SourceVersion>| self.in_force.as_ref().is_some_and(|it| Arc::ptr_eq(it, version));
        let (is_latest, is_last_good) =
            (self.latest.as_ref().is_ok_and(is_in_force), self.last_good.as_ref().is_some_and(is_in_force));
        if is_latest {
            self.latest = Err(error);
        }
        if is_last_good {
            self.last_good = None;
        }
    }

    /// The claims that it has had and has not given up.
    fn held_claims(&self) -> impl Iterator<Item = &Claim> {
        let is_kept = |claim: &&Claim| match &self.latest {
            Ok(latest) => latest.claims.iter().any(|it| it.is_same_as(claim)),
            Err(_) => true,
        };
        self.last_good.iter().flat_map(|version| &version.claims).filter(is_kept)
    }

    /// The claim to the name that the file itself has. It decides who has that name after a restart. A file that can't be
    /// read may well want it, and another that took it would get the main file's grants to that name.
    fn claim_to_own_name(&self) -> Option<Claim> {
        let stem = self.source.file_stem().filter(|_| self.source.is_absolute())?;
        let claim = Claim::of_name(&stem.to_string_lossy(), ConfigError::new(""));
        let readable = self.latest.as_ref().ok().or(self.last_good.as_ref());
        readable.is_none_or(|version| version.claims.iter().any(|it| it.is_same_as(&claim))).then_some(claim)
    }
}

/// Sets each candidate's `in_force`, and gives those whose present version is refused.
pub fn admit(main: &MainConfig, candidates: &mut [&mut Candidate]) -> Vec<RefusedSource> {
    if candidates.is_empty() {
        return Vec::new();
    }
    let mut table = ClaimTable::default();
    let main_file = main.path.as_path().into();
    let of_disabled = main.disabled.iter().map(|name| Claim::of_name(name, ConfigError::new("")));
    table.insert(&main_file, &Vec::from_iter(Claim::all_of(&main.settings).into_iter().chain(of_disabled)));
    let mut reserve = |source: &Arc<Path>, claims: &mut dyn Iterator<Item = &Claim>| {
        let free: Vec<_> = claims.filter(|claim| table.conflict(source, claim).is_none()).collect();
        table.insert(source, free);
    };
    candidates.iter().for_each(|it| reserve(&it.source, &mut it.held_claims()));
    candidates.iter().for_each(|it| reserve(&it.source, &mut it.claim_to_own_name().iter()));

    let mut refused = Vec::new();
    for candidate in candidates {
        let source = candidate.source.clone();
        let admitted = |version: &Arc<SourceVersion>| {
            restrictions::check_against_main(&version.own, &main.settings)
                .map_err(|why| version.place.error(why))?;
            let conflicts = version.claims.iter().filter_map(|claim| table.conflict(&source, claim));
            ConfigError::none_of(conflicts.map(|conflict| conflict.at(&version.place)))
                .map(|()| version.clone())
        };
        let latest = candidate.latest.as_ref().map_err(ConfigError::clone).and_then(admitted);
        candidate.in_force = latest.clone().ok().or_else(|| admitted(candidate.last_good.as_ref()?).ok());
        table.insert(&source, candidate.in_force.iter().flat_map(|version| &version.claims));
        if let Err(error) = latest {
            refused.push(RefusedSource { source, error, keeps_last_good: candidate.in_force.is_some() });
        }
    }
    refused
}
