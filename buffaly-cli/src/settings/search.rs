//! The settings of search.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{DEFAULT_PROFILE, Settings, file::Table};
use crate::{
    args::{Flags, SearchMode},
    failure::{Failure, Result},
    store::Location,
};

#[derive(Clone, Debug)]
pub(crate) struct SearchSettings {
    pub(crate) mode: SearchMode,
    pub(crate) index: Option<Location>,
    pub(crate) embedder: Option<String>,
    pub(crate) reranker: Option<String>,
    /// The key prefix that each profile may read.
    pub(crate) grants: BTreeMap<String, String>,
}

impl SearchSettings {
    /// A path in the file is relative to `folder`.
    pub(super) fn merge(flags: &Flags, top: &Table, folder: &Path) -> Result<Self> {
        let given = flags.index.as_deref().map(|index| (index, Path::new("")));
        let index = match given
            .or(top.index.as_deref().map(|index| (index, folder)))
            .map(|(text, at)| Location::parse(text, at))
        {
            Some(Err(_) | Ok(Location::SqlServer(_))) => {
                return Err(Failure::usage("the index must be the path of a file, or a postgres:// address"));
            }
            index => index.transpose()?,
        };
        // A grant at the top is the default profile's alone, so that no other profile has one unasked.
        let tables =
            [(DEFAULT_PROFILE, top)].into_iter().chain(top.profiles.iter().map(|(name, own)| (name.as_str(), own)));
        Ok(Self {
            mode: flags.search.or(top.search).unwrap_or_default(),
            index,
            embedder: flags.embedder.clone().or(top.embedder.clone()),
            reranker: flags.reranker.clone().or(top.reranker.clone()),
            grants: tables.filter_map(|(name, table)| Some((name.to_owned(), table.history_prefix.clone()?))).collect(),
        })
    }
}

impl Settings {
    /// The file of the index, unless that is on a server. By default it lies beside the logs.
    pub(crate) fn index_file(&self) -> Option<PathBuf> {
        match (&self.search.index, &self.store) {
            (Some(Location::Sqlite(file)), _) => Some(file.clone()),
            (Some(_), _) => None,
            (None, Location::Sqlite(store)) => {
                let mut name = store.clone().into_os_string();
                name.push("-search");
                Some(name.into())
            }
            (None, _) => Some(self.logs().with_file_name("search.db")),
        }
    }
}
