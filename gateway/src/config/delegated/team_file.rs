//! Reads the delegated files.

use std::path::Path;
use std::sync::Arc;

use super::additions::Additions;
use super::admission::{Candidate, SourceVersion};
use super::claims::{Claim, ClaimKey};
use crate::config::confinement::Confinement;
use crate::config::main_config::MainConfig;
use crate::config::tree_loader::TreeLoader;
use crate::config::{ConfigError, FileLine};

/// `previous` are the files as the config in force has them.
pub fn read_team_files(main: &MainConfig, previous: &[Candidate]) -> Vec<Candidate> {
    let in_force = Candidate::versions_in_force(previous);
    let candidate = |path: &Path| {
        let last_good = in_force.get(path).map(|version| Arc::clone(version));
        let has_had_upstreams = last_good.as_ref().is_some_and(|version| !version.own.upstreams.is_empty());
        Candidate::new(path.into(), read(path, main, has_had_upstreams), last_good)
    };
    main.included.delegated.iter().map(|path| candidate(path)).collect()
}

fn read(path: &Path, main: &MainConfig, has_had_upstreams: bool) -> Result<SourceVersion, ConfigError> {
    let start = FileLine { file: path.into(), line: 1 };
    let confinement = Confinement::of_file(path, main.settings.via_name());
    let variables = confinement.variable_prefix.clone();
    let files = main.files.confined(Arc::new(confinement));
    let text = files.text(path).map_err(|why| start.error(why))?;
    let variables = variables.ok_or_else(|| {
        start.error(
            "name a delegated file after its team, in letters and digits with single `-` or `_` between them",
        )
    })?;
    let mut loader = TreeLoader::new(&files);
    let root = loader.load_tree(&text, path).map_err(|error| error.at(&start))?;
    if root.is_blank() && has_had_upstreams {
        return Err(start.error("the file is empty; write `upstreams: {}` to serve nothing"));
    }
    let additions = Additions::read(root, loader, &main.settings)?;
    let mut claims = Claim::all_of(&additions.own);
    let conflict =
        start.error(format!("rename this file, since the variables {variables}* are also those of"));
    claims.push(Claim::new(ClaimKey::Variables(variables), conflict));
    Ok(SourceVersion { additions, claims })
}
