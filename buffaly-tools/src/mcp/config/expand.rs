//! Fills in `${NAME}`.

use std::{
    env::{self, VarError},
    path::{MAIN_SEPARATOR_STR, Path},
};

pub(super) struct Expander<'a> {
    workspace: Option<&'a Path>,
    used: Vec<(String, String)>,
}

impl<'a> Expander<'a> {
    pub(super) fn new(workspace: Option<&'a Path>) -> Self {
        Self { workspace, used: Vec::new() }
    }

    /// The names and values taken from the environment, any of which may be a key.
    pub(super) fn used(&self) -> &[(String, String)] {
        &self.used
    }

    /// What is filled in is not searched again.
    pub(super) fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                expanded.extend([before, "${"]);
                text = after;
                continue;
            }
            let (reference, rest) =
                after.split_once('}').ok_or("has a `${` without its `}`; write `$${` for the characters themselves")?;
            expanded.extend([before, &self.resolve(reference)?]);
            text = rest;
        }
        Ok(expanded + text)
    }

    fn resolve(&mut self, reference: &str) -> Result<String, String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let known = match reference {
            "/" | "pathSeparator" => Some(MAIN_SEPARATOR_STR.into()),
            "userHome" => env::home_dir().as_deref().map(text),
            "workspaceFolder" => self.workspace.map(text),
            "workspaceFolderBasename" => self.workspace.and_then(Path::file_name).map(Path::new).map(text),
            _ if reference.starts_with("secret:") => {
                return Err(format!("uses ${{{reference}}} out of place; a value of `env` or `headers` can have one"));
            }
            _ => return self.variable(reference.strip_prefix("env:").unwrap_or(reference)),
        };
        known.ok_or_else(|| format!("uses ${{{reference}}}, which is not known for this file; write the path itself"))
    }

    fn variable(&mut self, reference: &str) -> Result<String, String> {
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(name, rest)| (name, Some(rest)));
        if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || "_()".contains(letter)) {
            return Err(format!("uses ${{{name}}}, which is not supported; use an environment variable, as ${{NAME}}"));
        }
        if default.is_some_and(|default| default.contains("${")) {
            return Err(format!(
                "has a variable in the default of ${{{name}}}, which is not supported; write its value"
            ));
        }
        match (env::var(name), default) {
            (Ok(value), Some(default)) if value.is_empty() => Ok(default.into()),
            (Ok(value), _) => {
                self.used.push((name.into(), value.clone()));
                Ok(value)
            }
            (Err(VarError::NotPresent), Some(default)) => Ok(default.into()),
            (Err(VarError::NotPresent), None) => {
                Err(format!("uses the variable {name}, which is not set; set it, or write ${{{name}:-default}}"))
            }
            (Err(VarError::NotUnicode(_)), _) => {
                Err(format!("uses the variable {name}, which is not UTF-8; correct it"))
            }
        }
    }
}
