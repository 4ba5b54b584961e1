//! cosign's two key-based formats. No transparency log is asked.

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::RegistryError::{self, Away, NoLogin, Refused};
use super::client::{DOCUMENT_BYTES, Repository};
use super::manifest::{Descriptor, Manifest};
use crate::config::{Keys, is_digest};

const LEGACY_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const LEGACY_TYPE: &str = "cosign container image signature";
const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";
/// Any other statement, such as a scan's report, may be signed without approving the plugin.
const SIGNING_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// How many referrers, pages of them, and layers of each are looked at.
const MOST_CANDIDATES: usize = 1000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Format {
    /// A layer under the tag `sha256-HEX.sig`, with the signature in an annotation.
    Legacy,
    /// A referrer with a Sigstore bundle, which has a DSSE envelope around an in-toto statement.
    Bundle,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signature {
    format: Format,
    /// JSON that names what is signed.
    payload: String,
    base64: String,
}

/// From the least telling to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    NotASignature,
    OtherKey,
    OtherDigest,
    Valid,
}

impl Signature {
    pub fn is_valid(&self, keys: &Keys, digest: &str) -> bool {
        self.examine(keys, digest) == Finding::Valid
    }

    fn examine(&self, keys: &Keys, digest: &str) -> Finding {
        let Some(signed_digests) = self.signed_digests() else {
            return Finding::NotASignature;
        };
        let (message, signature) = (self.message(), BASE64_STANDARD.decode(&self.base64));
        let signature = signature.unwrap_or_default();
        if !keys.verify(message.as_bytes(), &signature) {
            Finding::OtherKey
        } else if signed_digests.iter().any(|signed| signed == digest) {
            Finding::Valid
        } else {
            Finding::OtherDigest
        }
    }

    /// The very bytes that were signed.
    fn message(&self) -> String {
        let payload = &self.payload;
        match self.format {
            Format::Legacy => payload.clone(),
            Format::Bundle => {
                let (type_length, length) = (STATEMENT_TYPE.len(), payload.len());
                format!("DSSEv1 {type_length} {STATEMENT_TYPE} {length} {payload}")
            }
        }
    }

    /// `None` if the payload is not that of `cosign sign`.
    fn signed_digests(&self) -> Option<Vec<String>> {
        let payload: Value = serde_json::from_str(&self.payload).ok()?;
        match self.format {
            Format::Legacy if payload["critical"]["type"] == LEGACY_TYPE => {
                let digest = payload["critical"]["image"]["docker-manifest-digest"].as_str()?;
                Some(vec![digest.to_owned()])
            }
            Format::Bundle if payload["predicateType"] == SIGNING_PREDICATE => {
                let subjects = payload["subject"].as_array()?.iter();
                let digests = subjects.filter_map(|subject| subject["digest"]["sha256"].as_str());
                Some(digests.map(|hex| format!("sha256:{hex}")).collect())
            }
            Format::Legacy | Format::Bundle => None,
        }
    }

    /// The signatures in a layer of either format.
    fn all_in(layer: &Descriptor, content: Vec<u8>) -> Option<Vec<Self>> {
        if let Some(base64) = layer.annotation(LEGACY_ANNOTATION) {
            return Some(vec![Self {
                format: Format::Legacy,
                payload: String::from_utf8(content).ok()?,
                base64: base64.to_owned(),
            }]);
        }
        let bundle: Value = serde_json::from_slice(&content).ok()?;
        let envelope = &bundle["dsseEnvelope"];
        let payload = BASE64_STANDARD.decode(envelope["payload"].as_str()?).ok()?;
        let payload = String::from_utf8(payload).ok()?;
        let signatures = envelope["signatures"]
            .as_array()?
            .iter()
            .take(MOST_CANDIDATES);
        let signature = |entry: &Value| {
            Some(Self {
                format: Format::Bundle,
                payload: payload.clone(),
                base64: entry["sig"].as_str()?.to_owned(),
            })
        };
        signatures.map(signature).collect()
    }
}

struct Search<'a, 'b> {
    repository: &'a mut Repository<'b>,
    /// The first thing that could not be read. Whoever can push can attach anything, and that must not
    /// hide a good signature. So only a registry that is away ends the search.
    obstacle: Option<RegistryError>,
}

impl Search<'_, '_> {
    fn unless_broken<T>(
        &mut self,
        result: Result<T, RegistryError>,
    ) -> Result<Option<T>, RegistryError> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(Away(why)) => Err(Away(why)),
            Err(error) => {
                self.obstacle.get_or_insert(error);
                Ok(None)
            }
        }
    }

    async fn manifest_at(&mut self, path: &str) -> Result<Option<Manifest>, RegistryError> {
        let fetched = self.repository.document(path).await;
        let bytes = self.unless_broken(fetched)?.flatten();
        Ok(bytes.and_then(|bytes| Manifest::parse(&bytes).ok()))
    }

    /// All that the API for referrers lists for `digest`.
    async fn listed_referrers(&mut self, digest: &str) -> Result<Vec<Descriptor>, RegistryError> {
        let mut url = self.repository.url(&format!("referrers/{digest}"));
        let mut referrers = Vec::new();
        for number in 0..=MOST_CANDIDATES {
            let page = match self.repository.page(url).await {
                // A registry that lacks this API may answer with any error.
                Err(Refused(_) | NoLogin(_)) if number == 0 => None,
                fetched => self.unless_broken(fetched)?.flatten(),
            };
            let Some(page) = page else { break };
            let index = Manifest::parse(&page.body).ok();
            referrers.extend(index.and_then(|it| it.manifests).into_iter().flatten());
            match page.next {
                Some(next) if referrers.len() <= MOST_CANDIDATES => url = next,
                _ => break,
            }
        }
        Ok(referrers)
    }

    /// The paths of the manifests that may have signatures for `digest`. An index may have the wrong
    /// `artifactType` for a bundle, so each referrer counts.
    async fn candidates(&mut self, digest: &str) -> Result<Vec<String>, RegistryError> {
        let tag = digest.replace(':', "-");
        let mut referrers = self.listed_referrers(digest).await?;
        // A registry that lacks the API has the index under a tag.
        let index = self.manifest_at(&format!("manifests/{tag}")).await?;
        referrers.extend(index.and_then(|it| it.manifests).into_iter().flatten());
        if referrers.len() > MOST_CANDIDATES {
            let why = format!("only the first {MOST_CANDIDATES} referrers are looked at");
            self.obstacle.get_or_insert(Refused(why));
        }
        let digests = referrers.into_iter().take(MOST_CANDIDATES);
        let digests = digests.map(|it| it.digest).filter(|it| is_digest(it));
        let mut paths = vec![format!("manifests/{tag}.sig")];
        paths.extend(digests.map(|it| format!("manifests/{it}")));
        Ok(paths)
    }
}

fn may_be_signature(layer: &Descriptor) -> bool {
    let is_legacy = layer.annotation(LEGACY_ANNOTATION).is_some();
    (is_legacy || layer.media_type.starts_with(BUNDLE_TYPE)) && layer.size <= DOCUMENT_BYTES as u64
}

/// A signature by one of `keys` for the manifest that has `digest`.
pub async fn find(
    repository: &mut Repository<'_>,
    keys: &Keys,
    digest: &str,
) -> Result<Signature, RegistryError> {
    let mut best = Finding::NotASignature;
    let mut search = Search {
        repository,
        obstacle: None,
    };
    for path in search.candidates(digest).await? {
        let manifest = search.manifest_at(&path).await?;
        let layers = manifest.and_then(|it| it.layers).into_iter().flatten();
        for layer in layers.filter(may_be_signature).take(MOST_CANDIDATES) {
            let fetched = search.repository.blob(&layer).await;
            let content = search.unless_broken(fetched)?;
            let signatures = content.and_then(|content| Signature::all_in(&layer, content));
            for signature in signatures.into_iter().flatten() {
                best = best.max(signature.examine(keys, digest));
                if best == Finding::Valid {
                    return Ok(signature);
                }
            }
        }
    }
    let (key, is_for_tenant) = (keys.file.display(), search.repository.plugin.is_for_tenant);
    Err(Refused(match (best, search.obstacle) {
        (Finding::OtherDigest, _) => format!("its signature is for another digest than {digest}"),
        (Finding::OtherKey, _) if is_for_tenant => {
            format!("{digest} is signed, but not with a key that is trusted for it")
        }
        (Finding::OtherKey, _) => format!("{digest} is signed with another key than {key}"),
        (_, Some(why)) => format!("the signatures of {digest} cannot be read: {why}"),
        (_, None) if is_for_tenant => format!("{digest} is not signed, and must be"),
        (_, None) => format!("{digest} is not signed, and must be signed with the key {key}"),
    }))
}
