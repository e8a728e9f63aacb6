//! Reads `OLLAMA_HOST` as Ollama does.

use std::net::Ipv6Addr;

/// The URL for `[scheme://][host][:port][/path]`, where every part is optional.
pub(super) fn url(setting: &str) -> String {
    let setting = setting.trim().trim_matches(['"', '\'']).trim();
    let (scheme, rest, default_port) = match setting.split_once("://") {
        Some(("http", rest)) => ("http", rest, 80),
        Some(("https", rest)) => ("https", rest, 443),
        Some((scheme, rest)) => (scheme, rest, 11434),
        None if setting == "ollama.com" => ("https", setting, 443),
        None => ("http", setting, 11434),
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (user, authority) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let (host, port) = match authority.trim_matches(['[', ']']).parse::<Ipv6Addr>() {
        Ok(ip) => (&*format!("[{ip}]"), ""),
        Err(_) => authority.rsplit_once(':').unwrap_or((authority, "")),
    };
    // The same variable tells the server where to listen, and not every system connects to "any".
    let host = match host {
        "" | "0.0.0.0" => "127.0.0.1",
        "[::]" => "[::1]",
        host => host,
    };
    format!("{scheme}://{user}{host}:{}/{path}", port.parse::<u16>().unwrap_or(default_port))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_part_of_the_host_setting_is_optional() {
        for (setting, expected) in [
            ("", "http://127.0.0.1:11434/"),
            (":8080", "http://127.0.0.1:8080/"),
            ("0.0.0.0", "http://127.0.0.1:11434/"),
            ("box", "http://box:11434/"),
            (" \"box:99\" ", "http://box:99/"),
            ("box:99999", "http://box:11434/"),
            ("http://box", "http://box:80/"),
            ("https://box/ollama", "https://box:443/ollama"),
            ("https://me:word@box", "https://me:word@box:443/"),
            ("ollama.com", "https://ollama.com:443/"),
            ("::1", "http://[::1]:11434/"),
            ("[::]", "http://[::1]:11434/"),
            ("[fe80::2]:99", "http://[fe80::2]:99/"),
        ] {
            assert_eq!(super::url(setting), expected, "for {setting:?}");
        }
    }
}
