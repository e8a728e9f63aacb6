//! Prompt skills: folders with a `SKILL.md`, in the Agent Skills format.

use std::{
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use buffaly_core::{
    Error, ErrorKind, Result,
    secrets::{holds_a_private_key, is_credential_file},
};

use crate::front_matter;

/// The usual name first.
const FILES: [&str; 4] = ["SKILL.md", "skill.md", "Skill.md", "SKILL.MD"];
const MAX_BYTES: u64 = 1 << 20;
const MAX_NAME_CHARS: usize = 64;

/// Instructions that an agent finds by their description, and reads only when it needs them.
#[derive(Clone, Debug)]
pub struct Skill {
    pub(crate) name: String,
    pub(crate) description: String,
    instructions: Arc<str>,
    folder: PathBuf,
}

impl Skill {
    /// Reads the `SKILL.md` of a folder: YAML front matter with a `name` and a `description`, and then Markdown.
    ///
    /// The front matter need not be valid YAML. With no `name` it takes the folder's, and with no `description` the
    /// first paragraph. Other fields are ignored, so `allowed-tools` allows nothing.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let file = file_in(folder).unwrap_or_else(|| folder.join(FILES[0]));
        Self::read(folder, &file)
            .map_err(|cause| Error::new(ErrorKind::Invalid, format!("cannot use {}: {cause}", file.display())))
    }

    /// Loads each folder directly inside this one that has a `SKILL.md`, in order of name.
    ///
    /// A skill that cannot be used is an error in the list, so that it does not cost the others.
    pub fn load_all(folder: impl AsRef<Path>) -> Result<Vec<Result<Self>>> {
        let folder = folder.as_ref();
        let listed = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let mut inside: Vec<PathBuf> = listed.map_err(|cause| {
            Error::new(ErrorKind::Invalid, format!("cannot read the skills in {}: {cause}", folder.display()))
        })?;
        inside.sort();
        Ok(inside.into_iter().filter(|path| file_in(path).is_some()).map(Self::load).collect())
    }

    /// The name that it is run by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does, and when to use it.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The Markdown after the front matter.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    fn read(folder: &Path, file: &Path) -> Result<Self, String> {
        let (front, instructions) = front_matter::split(&read_text(file)?)?;
        let field = |key| front_matter::field(&front, key);
        let folder = folder.canonicalize().map_err(|cause| cause.to_string())?;
        let name = field("name").or_else(|| Some(folder.file_name()?.to_str()?.to_owned())).unwrap_or_default();
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control) {
            return Err(format!("its `name` must be one line of 1 to {MAX_NAME_CHARS} characters"));
        }
        let description = field("description").or_else(|| front_matter::opening(&instructions));
        let description = description.ok_or("it has neither a `description` nor instructions")?;
        Ok(Self { name, description, instructions: instructions.into(), folder })
    }

    /// What the agent reads when it runs the skill.
    pub(crate) fn briefing(&self) -> String {
        format!(
            "Follow these instructions. Their paths are relative to {}; to read such a file, run this skill \
             with {{\"file\": PATH}}.\n\n{}",
            self.folder.display(),
            self.instructions
        )
    }

    /// A text file of its folder. Hidden files, credentials and links that lead out are not part of a skill.
    pub(crate) fn file(&self, path: &str) -> Result<String, String> {
        let is_plain = |part: Component<'_>| match part {
            Component::Normal(name) => !name.as_encoded_bytes().starts_with(b"."),
            other => other == Component::CurDir,
        };
        let real = Path::new(path).components().all(is_plain).then(|| self.folder.join(path).canonicalize().ok());
        let is_inside =
            |real: &PathBuf| real.strip_prefix(&self.folder).is_ok_and(|rest| rest.components().all(is_plain));
        let real = real.flatten().filter(is_inside);
        let real = real.ok_or_else(|| format!("the skill {} has no file {path:?}", self.name))?;
        let text = read_text(&real).map_err(|cause| format!("cannot read {path:?}: {cause}"))?;
        if is_credential_file(&real) || holds_a_private_key(text.as_bytes()) {
            return Err(format!("{path:?} may hold credentials, so it is no part of the skill. Work without it."));
        }
        Ok(text)
    }
}

fn file_in(folder: &Path) -> Option<PathBuf> {
    FILES.iter().map(|name| folder.join(name)).find(|file| file.symlink_metadata().is_ok())
}

fn read_text(file: &Path) -> Result<String, String> {
    // Opening a pipe would wait for ever.
    if !fs::metadata(file).map_err(|cause| cause.to_string())?.is_file() {
        return Err("it is not a file".into());
    }
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|cause| cause.to_string())?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(format!("it is longer than {MAX_BYTES} bytes"));
    }
    // A byte-order mark may say that it is UTF-16.
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    let text = Some(text).filter(|text| !is_damaged && !text.contains('\0'));
    Ok(text.ok_or("it is not UTF-8 text")?.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
