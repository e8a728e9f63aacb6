//! Tells credentials from other settings.
//!
//! A host replaces these in all that its tools return, so a path or a word must not pass for one.

/// Whole words of a name, since `author` and `bypass` say nothing.
const WORDS: &[&str] = &["auth", "authorization", "bearer", "cookie", "jwt", "pass", "pat", "pwd"];
/// Ends of words, as in `PGPASSWORD`.
const ENDINGS: &[&str] = &["credential", "credentials", "key", "passphrase", "passwd", "password", "secret", "token"];
/// Last words that make a name one of something about a credential, as in `TOKEN_FILE`.
const ABOUT: &[&str] =
    &["dir", "domain", "file", "header", "host", "method", "mode", "name", "path", "sock", "type", "user", "username"];
const PATH_STARTS: &[&str] = &["/", "~/", "./", "../", "\\\\", ".\\", "..\\"];
const FILE_ENDS: &[&str] = &[".json", ".key", ".p12", ".pem", ".txt"];
const SHORTEST: usize = 6;
/// From this length on, letters alone are taken for a key.
const LONG: usize = 16;

/// Whether a variable, header, flag or query parameter of this name holds a credential.
pub fn is_credential_name(name: &str) -> bool {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        spaced.extend((previous.is_ascii_lowercase() && letter.is_ascii_uppercase()).then_some(' '));
        spaced.push(letter.to_ascii_lowercase());
        previous = letter;
    }
    let mut words = spaced.split(|letter: char| !letter.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    words.clone().next_back().is_some_and(|last| !ABOUT.contains(&last))
        && words.any(|word| WORDS.contains(&word) || ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// The value without a scheme such as `Bearer`, unless it is a word, a path or an address.
pub fn credential_in(value: &str) -> Option<&str> {
    let value = value.trim();
    let value = match value.split_once(' ') {
        Some((scheme, key)) if is_word(scheme) && !key.trim().contains(' ') => key.trim(),
        _ => value,
    };
    let is_address = value.split_once("://").is_some_and(|(scheme, _)| !scheme.contains([' ', '"']));
    (value.len() >= SHORTEST && !is_word(value) && !is_path(value) && !is_address).then_some(value)
}

/// Whether a variable holds a credential, by its name or as the password of an address.
pub fn is_credential_variable(name: &str, value: &str) -> bool {
    !in_variable(name, value).is_empty()
}

/// The credentials in a variable of the environment.
pub(super) fn in_variable<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let (name, value) = (name.to_ascii_uppercase(), value.trim());
    // An address's query, or a connection string.
    let settings = value.split(['?', '&', ';', ' ']).filter_map(|setting| setting.split_once('='));
    let settings =
        settings.filter_map(|(name, value)| named(&name.to_ascii_uppercase(), value.trim_matches(['"', '\''])));
    in_address(&name, value).or_else(|| named(&name, value)).into_iter().chain(settings).collect()
}

fn in_address<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let (_, rest) = value.split_once("://")?;
    let (server, path) = rest.split_once(['/', '?']).unwrap_or((rest, ""));
    match server.rsplit_once('@') {
        Some((login, _)) => match login.split_once(':') {
            Some((_, password)) if !["", "x-oauth-basic"].contains(&password) => Some(password),
            // A token may stand in the place of the user's name.
            other => Some(other.map_or(login, |(user, _)| user)).filter(|token| token.len() >= LONG),
        },
        None => path.rsplit('/').next().filter(|token| name.contains("WEBHOOK") && token.len() >= LONG),
    }
}

/// A password may well be a word, which other names do not allow. The name is in upper case.
fn named<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    const SURE: &[&str] = &["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "SECRET_ID", "TOKEN", "_PWD", "_PASS"];
    if SURE.iter().any(|end| name.ends_with(end)) {
        return Some(value).filter(|value| !is_path(value));
    }
    // Names such as GIT_CONFIG_KEY_0 and GPG_KEY_ID are of something that is public.
    let is_public = name.starts_with("GIT_CONFIG_KEY") || name.ends_with("_ID");
    credential_in(value).filter(|_| is_credential_name(name) && !is_public)
}

fn is_word(value: &str) -> bool {
    let is_all = |is_case: fn(&u8) -> bool| value.bytes().skip(1).all(|byte| is_case(&byte) || b"-_ ".contains(&byte));
    value.len() < LONG && (is_all(u8::is_ascii_lowercase) || is_all(u8::is_ascii_uppercase))
}

fn is_path(value: &str) -> bool {
    // One in 64 keys in Base64 starts with a slash.
    let is_base64 = value.len() >= 2 * LONG
        && value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && value.bytes().filter(u8::is_ascii_uppercase).count() * 5 >= value.len();
    PATH_STARTS.iter().any(|start| value.starts_with(start)) && !is_base64
        || matches!(value.get(1..3), Some(":\\" | ":/"))
        || FILE_ENDS.iter().any(|end| value.ends_with(end))
}
