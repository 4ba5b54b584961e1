//! The objects that Kubernetes keeps for its own tests, with every field set, in protobuf and in JSON.
//! They come with the source of client-go's API types, and cover releases that cannot be run here.

use std::fs;
use std::path::{Path, PathBuf};

use informlet_tests::prelude::*;

use super::mock::{Answer, Mock, list_of, wants_protobuf};
use super::{KINDS, cached_text, feed_of};

/// Each release's minor version and folder. `HEAD` is the one after the others.
fn releases() -> Vec<(u32, PathBuf)> {
    let go_path = std::env::var_os("CLIENT_GO_PATH")
        .expect("CLIENT_GO_PATH must be a GOPATH with k8s.io/api; on Debian, scripts/test sets it");
    let folder = Path::new(&go_path).join("src/k8s.io/api/testdata");
    let mut releases = Vec::new();
    for entry in fs::read_dir(&folder).unwrap() {
        let entry = entry.unwrap();
        if let Some(minor) = entry.file_name().to_string_lossy().split('.').nth(1) {
            releases.push((minor.parse::<u32>().unwrap(), entry.path()));
        }
    }
    releases.sort();
    releases.push((releases.last().unwrap().0 + 1, folder.join("HEAD")));
    releases
}

/// The content of an envelope whose first field is short.
fn unwrapped(envelope: &[u8]) -> &[u8] {
    let mut rest = &envelope[6 + envelope[5] as usize + 1..];
    let (mut length, mut shift) = (0, 0);
    loop {
        let byte = *rest.split_off_first().unwrap();
        length |= usize::from(byte & 0x7f) << shift;
        shift += 7;
        if byte < 0x80 {
            return &rest[..length];
        }
    }
}

/// As a server sends it. The files have a member or a bracket on each line.
fn as_sent(json: &str) -> String {
    let lines = json
        .lines()
        .map(|line| line.trim().replacen("\": ", "\":", 1));
    // A server gives a StatefulSet's claims their kind, and the files do not.
    lines.collect::<String>().replace(
        r#""volumeClaimTemplates":[{"#,
        r#""volumeClaimTemplates":[{"kind":"PersistentVolumeClaim","apiVersion":"v1","#,
    )
}

#[test]
fn every_field_of_every_kind_reads_as_its_json_does() {
    for (minor, folder) in releases() {
        for (api_version, kind) in KINDS {
            let name = match api_version.split_once('/') {
                Some((group, version)) => format!("{group}.{version}.{kind}"),
                None => format!("core.v1.{kind}"),
            };
            let protobuf = fs::read(folder.join(format!("{name}.pb"))).unwrap();
            let json = as_sent(&fs::read_to_string(folder.join(format!("{name}.json"))).unwrap());
            let server = Mock::start(&minor.to_string(), move |request| {
                if !request.param("watch").is_empty() {
                    return Answer::Stream {
                        is_protobuf: false,
                        events: Vec::new(),
                    };
                }
                match wants_protobuf(request) {
                    true => Answer::Protobuf(200, list_of(&[unwrapped(&protobuf).to_vec()])),
                    false => Answer::Json(format!(
                        r#"{{"metadata":{{"resourceVersion":"10"}},"items":[{json}]}}"#
                    )),
                }
            });
            let dir = server.workdir();
            let watch = json!({"apiVersion": api_version, "kind": kind});
            let with_managers = watch
                .clone()
                .with("fields", json!(["metadata.managedFields"]));
            dir.write(
                "informlet.yaml",
                feed_of([watch, with_managers]).to_string(),
            );

            let from_protobuf = cached_text(&dir, "");
            // A Pod of 1.30 has a field here that later releases dropped, so it takes JSON.
            let has_dropped_field = minor == 30 && from_protobuf[0].contains("resourceClaims");
            let stayed = server.requests.lock().unwrap().iter().all(wants_protobuf);
            assert_eq!(stayed, !has_dropped_field, "{name} of 1.{minor}");
            assert!(from_protobuf.concat().contains("fieldsV1"), "{name}");
            assert_eq!(
                from_protobuf,
                cached_text(&dir, "--force-json"),
                "{name} of 1.{minor}"
            );
        }
    }
}
