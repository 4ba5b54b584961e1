//! The name of a plugin in an OCI registry, like `registry.example.com/acme/crashloop:1.2`.

use url::Url;

pub const OCI_SCHEME: &str = "oci://";
const LONGEST_TAG: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// In lower case, and with its port unless that is 443.
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    /// `sha256:HEX`. With a digest, the tag does not count.
    pub digest: Option<String>,
}

/// Whether `text` is `sha256:HEX`.
pub fn is_digest(text: &str) -> bool {
    let is_hex = |c: char| c.is_ascii_digit() || ('a'..='f').contains(&c);
    text.strip_prefix("sha256:")
        .is_some_and(|hex| hex.len() == 64 && hex.chars().all(is_hex))
}

/// Gives each host one spelling, so that no other gets past an entry of `registries`.
pub(super) fn parse_host(text: &str) -> Result<String, String> {
    let no_host = || "it must start with a registry's host, like registry.example.com".to_owned();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
    let is_host = text.contains(['.', ':']) || text == "localhost";
    if matches!(text, "http:" | "https:") {
        return Err(format!("leave out {text}//"));
    }
    if !is_host || !text.chars().all(is_plain) {
        return Err(no_host());
    }
    let url = Url::parse(&format!("https://{text}")).map_err(|_| no_host())?;
    let host = url.host_str().unwrap_or_default();
    let host = match host.strip_suffix('.').unwrap_or(host) {
        "index.docker.io" | "registry-1.docker.io" => "docker.io",
        host if host.split('.').any(str::is_empty) => return Err(no_host()),
        host => host,
    };
    Ok(match url.port() {
        Some(port) => format!("{host}:{port}"),
        None => host.to_owned(),
    })
}

pub(super) fn check_repository(repository: &str) -> Result<(), String> {
    let is_alphanumeric = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_alphanumeric)
            && part.ends_with(is_alphanumeric)
            && part
                .chars()
                .all(|c| is_alphanumeric(c) || "._-".contains(c))
    };
    if repository.split('/').all(is_part) {
        return Ok(());
    }
    Err(
        "a repository follows the host, in lower-case letters, digits, `.`, `_`, `-` and `/`"
            .to_owned(),
    )
}

fn is_tag(tag: &str) -> bool {
    (1..=LONGEST_TAG).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// `text` up to `separator`, and what follows that, if it is there.
fn split_off(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((before, after)) => (before, Some(after)),
        None => (text, None),
    }
}

impl Reference {
    /// `HOST/REPOSITORY/`, which starts with each prefix that covers it.
    pub fn as_prefix(&self) -> String {
        format!("{}/{}/", self.host, self.repository)
    }

    /// `oci://` may come first. An error quotes none of the text, which may have a password in it.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::read(text.strip_prefix(OCI_SCHEME).unwrap_or(text))
            .map_err(|why| format!("this is not the name of a plugin in a registry: {why}"))
    }

    fn read(text: &str) -> Result<Self, String> {
        let (host, path) = split_off(text, '/');
        if host.contains('@') {
            return Err("a login belongs in the Docker configuration".to_owned());
        }
        let host = parse_host(host)?;
        let (name, digest) = split_off(path.unwrap_or_default(), '@');
        let (repository, tag) = split_off(name, ':');
        check_repository(repository)?;
        if tag.is_some_and(|tag| !is_tag(tag)) {
            return Err("a tag is up to 128 letters, digits, `.`, `_` and `-`".to_owned());
        }
        if digest.is_some_and(|digest| !is_digest(digest)) {
            return Err("a digest is `sha256:` and 64 lower-case hex digits".to_owned());
        }
        if tag.is_none() && digest.is_none() {
            return Err("it must end with `:TAG` or `@sha256:DIGEST`".to_owned());
        }
        Ok(Self {
            host,
            repository: repository.to_owned(),
            tag: tag.map(str::to_owned),
            digest: digest.map(str::to_owned),
        })
    }

    /// The digest, or else the tag.
    pub fn version(&self) -> &str {
        let version = self.digest.as_ref().or(self.tag.as_ref());
        version.expect("a reference has one of them")
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{OCI_SCHEME}{}/{}", self.host, self.repository)?;
        if let Some(tag) = &self.tag {
            write!(f, ":{tag}")?;
        }
        if let Some(digest) = &self.digest {
            write!(f, "@{digest}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Reference;

    #[test]
    fn each_host_has_one_spelling() {
        for (written, read) in [
            (
                "Registry.Example.com:443/a/b:V1",
                "registry.example.com/a/b:V1",
            ),
            ("registry.example.com./a:1", "registry.example.com/a:1"),
            ("oci://[::1]:5000/a:1", "[::1]:5000/a:1"),
            ("index.docker.io/acme/a:1", "docker.io/acme/a:1"),
        ] {
            let reference = Reference::parse(written).unwrap();
            assert_eq!(reference.to_string(), format!("oci://{read}"));
        }
    }

    #[test]
    fn what_could_lead_elsewhere_in_a_url_is_refused() {
        for (written, why) in [
            ("acme/a:1", "host"),
            (".:5000/a:1", "host"),
            ("a.1../a:1", "host"),
            ("./a:1", "host"),
            ("https://example.com/a:1", "leave out https://"),
            ("example.com#.other.example/a:1", "host"),
            ("me:hunter2@example.com/a:1", "Docker configuration"),
            ("example.com/acme/../other:1", "repository"),
            ("example.com/acme//a:1", "repository"),
            ("example.com", "repository"),
            ("example.com/a:../b", "tag"),
            ("example.com/a:1?b", "tag"),
            ("example.com/a@sha256:abc", "digest"),
            ("example.com/a", ":TAG"),
        ] {
            let error = Reference::parse(written).unwrap_err();
            assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
        }
    }
}
