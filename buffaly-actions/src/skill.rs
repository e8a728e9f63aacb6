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
use yaml_rust2::{Event, ScanError, parser::Parser, scanner::TScalarStyle};

const FILE: &str = "SKILL.md";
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
    /// With no `name` it takes the folder's. Other fields are ignored, so `allowed-tools` allows nothing.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let (folder, file) = (folder.as_ref(), folder.as_ref().join(FILE));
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
        Ok(inside.into_iter().filter(|path| path.join(FILE).exists()).map(Self::load).collect())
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
        let text = read_text(file)?;
        let mut lines = text.trim_start().lines();
        let is_fence = |line: &str| line.trim_end() == "---";
        if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
            return Err("it must start with front matter between two lines of `---`".into());
        }
        let front: String = lines.by_ref().take_while(|line| !is_fence(line)).flat_map(|line| [line, "\n"]).collect();
        let fields = fields(&front).map_err(|error| {
            let (line, fault) = (error.marker().line() + 1, error.info());
            format!("line {line}: {fault}. A value that has `: ` in it needs quotes.")
        })?;
        let field =
            |key| fields.iter().find(|(name, text)| name == key && !text.is_empty()).map(|(_, text)| text.clone());
        let folder = folder.canonicalize().map_err(|cause| cause.to_string())?;
        let name = field("name").or_else(|| Some(folder.file_name()?.to_str()?.to_owned())).unwrap_or_default();
        if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control) {
            return Err(format!("its `name` must be one line of 1 to {MAX_NAME_CHARS} characters"));
        }
        let description = field("description").ok_or("its front matter needs a `description`, as text")?;
        Ok(Self { name, description, instructions: lines.collect::<Vec<_>>().join("\n").trim().into(), folder })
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
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    Ok(text.ok_or("it is not UTF-8 text")?.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The top-level keys whose values are text. Reading events expands no alias, so a small file stays small.
fn fields(yaml: &str) -> Result<Vec<(String, String)>, ScanError> {
    let (mut parser, mut depth, mut nodes) = (Parser::new_from_str(yaml), 0, Vec::new());
    loop {
        let (node, step) = match parser.next_token()?.0 {
            Event::StreamEnd => break,
            Event::Scalar(text, TScalarStyle::Plain, ..) if text == "~" || text == "null" => (Some(String::new()), 0),
            Event::Scalar(text, ..) => (Some(text.trim().to_owned()), 0),
            Event::Alias(_) => (Some(String::new()), 0),
            Event::MappingStart(..) | Event::SequenceStart(..) => (Some(String::new()), 1),
            Event::MappingEnd | Event::SequenceEnd => (None, -1),
            _ => (None, 0),
        };
        nodes.extend(node.filter(|_| depth == 1));
        depth += step;
    }
    Ok(nodes.as_chunks().0.iter().map(|[key, value]| (key.clone(), value.clone())).collect())
}
