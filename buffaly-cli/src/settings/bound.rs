//! The settings as they are for one session, whose folder and model may not be this process's own.

use std::path::Path;

use super::Settings;
use crate::failure::Result;

/// Which profiles a session's folder or model is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// All, as if a flag gave it.
    Every,
    /// Those that the file gives none of their own.
    Rest,
}

impl Settings {
    pub(crate) fn is_workspace_given(&self) -> bool {
        self.sources.0.workspace.is_some()
    }

    /// Whether a flag, a variable or the file names a profile's workspace.
    pub(crate) fn names_workspace(&self, profile: &str) -> bool {
        let top = &self.sources.1;
        self.is_workspace_given()
            || top.workspace.is_some()
            || top.profiles.get(profile).is_some_and(|own| own.workspace.is_some())
    }

    pub(crate) fn has_profiles_with_workspaces(&self) -> bool {
        self.sources.1.profiles.values().any(|own| own.workspace.is_some())
    }

    /// These settings for a team whose root has this profile, folder and model.
    pub(crate) fn for_team(
        &self,
        profile: &str,
        folder: Option<(&Path, Reach)>,
        model: Option<(&str, Reach)>,
    ) -> Result<Self> {
        let (mut flags, mut top) = (*self.sources).clone();
        flags.profile = Some(profile.to_owned());
        if let Some((folder, reach)) = folder {
            flags.workspace = (reach == Reach::Every).then(|| folder.to_owned());
            let own = top.profiles.get_mut(profile).and_then(|own| own.workspace.as_mut());
            folder.clone_into(own.unwrap_or_else(|| top.workspace.get_or_insert_default()));
        }
        if let Some((model, reach)) = model {
            flags.model = (reach == Reach::Every).then(|| model.to_owned());
            if reach == Reach::Rest {
                top.model.get_or_insert_with(|| model.to_owned());
            }
        }
        Self::merge(&flags, top, self.file.clone(), self.project.clone())
    }

    /// These settings without the address of a flag or a variable.
    pub(crate) fn without_given_address(&self) -> Self {
        let mut settings = self.clone();
        settings.given.base_url = None;
        settings
    }
}
