//! What a request asks for. Its body is only looked into for a name and a resource version, and is never changed.

use http::Method;
use http::request::Parts;
use serde::Deserialize;

use crate::case::{OnRequest, Verb};
use crate::history::{ApiRequest, Object};

/// A request about objects.
pub struct Parsed {
    pub call: ApiRequest,
    pub namespace: Option<String>,
    /// The plural, with no subresource.
    pub plural: String,
    /// The path of the object, with no subresource.
    pub object: String,
    /// The path and the query.
    pub uri: String,
    /// It is part of a leader election.
    pub is_election: bool,
}

impl Parsed {
    /// Nothing for discovery, health and the like.
    pub fn new(request: &Parts, body: &[u8]) -> Option<Self> {
        let parts: Vec<_> = request.uri.path().split('/').filter(|part| !part.is_empty()).collect();
        let mut at = match *parts.first()? {
            "api" => 2,
            "apis" => 3,
            _ => return None,
        };
        let old_watch = *parts.get(at)? == "watch";
        at += usize::from(old_watch);
        let mut namespace = None;
        if matches!(parts[at..], ["namespaces", _, inner, ..] if !["status", "finalize"].contains(&inner)) {
            namespace = Some(parts[at + 1].to_owned());
            at += 2;
        }
        let (plural, named, below) = (*parts.get(at)?, parts.get(at + 1).copied(), parts.get(at + 2).copied());
        let watches =
            old_watch || query(request, "watch").is_some_and(|flag| !["false", "0"].contains(&&*flag.to_lowercase()));
        let verb = match request.method {
            _ if matches!(below, Some("exec" | "attach" | "portforward")) => Verb::Connect,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ if watches => Verb::Watch,
            _ if named.is_some() => Verb::Get,
            _ => Verb::List,
        };
        let name = named.map(str::to_owned).or_else(|| name_in(body)).unwrap_or_default();
        let conditional = verb == Verb::Update || (verb == Verb::Patch && holds(body, b"resourceVersion\""));
        let resource = below.map_or_else(|| plural.to_owned(), |below| format!("{plural}/{below}"));
        Some(Self {
            object: format!("/{}/{name}", parts[..=at].join("/")),
            uri: request.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            is_election: plural == "leases" || holds(body, Object::LEADER_RECORD.as_bytes()),
            namespace,
            plural: plural.to_owned(),
            call: ApiRequest { verb, resource, name, conditional, code: 0 },
        })
    }

    pub fn api_version(&self) -> String {
        let parts = if self.object.starts_with("/apis/") { 2 } else { 1 };
        self.object.split('/').skip(2).take(parts).collect::<Vec<_>>().join("/")
    }

    /// No fault touches it, and it is not recorded.
    pub fn is_exempt(&self) -> bool {
        self.is_election || self.plural == "events"
    }

    pub fn matches(&self, fault: &OnRequest) -> bool {
        let fits = |pattern: &String| {
            let pattern = regex::escape(pattern).replace(r"\*", ".*");
            regex::Regex::new(&format!("^{pattern}$")).is_ok_and(|pattern| pattern.is_match(&self.call.name))
        };
        fault.verb.covers(self.call.verb)
            && fault.resource.as_ref().is_none_or(|resource| *resource == self.call.resource)
            && fault.name.as_ref().is_none_or(fits)
    }
}

fn holds(body: &[u8], text: &[u8]) -> bool {
    body.windows(text.len()).any(|window| window == text)
}

pub fn query(request: &Parts, key: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(request.uri.query()?.as_bytes());
    pairs.find(|(name, _)| name == key).map(|(_, value)| value.into_owned())
}

/// Whether it is a watch that begins with the objects that exist, in place of a list.
pub fn is_streaming_list(request: &Parts) -> bool {
    query(request, "sendInitialEvents").is_some_and(|flag| flag == "true")
}

/// Replaces parameters of the query.
pub fn set_query(request: &mut Parts, new: &[(&str, &str)]) {
    let old = form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(old.filter(|(key, _)| new.iter().all(|(replaced, _)| key != replaced))).extend_pairs(new);
    if let Ok(uri) = format!("{}?{}", request.uri.path(), query.finish()).parse() {
        request.uri = uri;
    }
}

/// The name of the object that is being created.
fn name_in(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Named {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
    }
    match body.strip_prefix(b"k8s\0") {
        // The envelope's second field is the object, whose first is the metadata, whose first is the name.
        Some(envelope) => String::from_utf8([2, 1, 1].into_iter().try_fold(envelope, field)?.to_vec()).ok(),
        None => serde_json::from_slice::<Named>(body).ok().map(|object| object.metadata.name),
    }
}

/// A field of a protobuf message in which only fields with a length come before it.
fn field(mut message: &[u8], number: u8) -> Option<&[u8]> {
    loop {
        let (tag, rest) = message.split_first().filter(|(tag, _)| *tag & 0x87 == 2)?;
        let digits = rest.iter().take(4).position(|byte| byte & 0x80 == 0)? + 1;
        let length = rest[..digits].iter().rev().fold(0, |length, byte| length << 7 | usize::from(byte & 0x7f));
        let (content, rest) = rest[digits..].split_at_checked(length)?;
        if tag >> 3 == number {
            return Some(content);
        }
        message = rest;
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::fuzz::{damage, runs};

    fn parse(line: &str, body: &[u8]) -> Option<Parsed> {
        let (method, uri) = line.split_once(' ').unwrap();
        Parsed::new(&http::Request::builder().method(method).uri(uri).body(()).unwrap().into_parts().0, body)
    }

    #[rstest]
    #[case("GET /api/v1/namespaces/a/pods?watch=1", b"", "watch pods")]
    #[case("GET /api/v1/namespaces/a/pods?watch=False", b"", "list pods")]
    #[case("GET /api/v1/watch/namespaces/a/pods", b"", "watch pods")]
    #[case("GET /api/v1/namespaces/a", b"", "get namespaces a")]
    #[case("PUT /apis/x.org/v1/namespaces/a/dbs/b/status", b"", "update dbs/status b")]
    #[case("POST /api/v1/namespaces/a/pods/b/exec?command=ls", b"", "connect pods/exec b")]
    #[case("POST /api/v1/namespaces/a/secrets", br#"{"metadata": {"name": "b"}}"#, "create secrets b")]
    #[case("POST /api/v1/namespaces/a/secrets", b"k8s\0\x0a\x01x\x12\x05\x0a\x03\x0a\x01b", "create secrets b")]
    #[case("POST /api/v1/namespaces/a/secrets", b"k8s\0\x0a\x01x\x12\x7f\x0a", "create secrets")]
    fn a_request_is_read_from_its_path(#[case] line: &str, #[case] body: &[u8], #[case] call: &str) {
        assert_eq!(parse(line, body).unwrap().call.to_string(), call);
    }

    #[test]
    fn discovery_is_no_call_and_elections_are_spared() {
        assert!(
            ["GET /", "GET /version", "GET /apis/apps/v1", "GET /api/v1/watch"]
                .iter()
                .all(|line| parse(line, b"").is_none())
        );
        let exempt = |line, body| parse(line, body).unwrap().is_exempt();
        assert!(exempt("PUT /apis/coordination.k8s.io/v1/namespaces/a/leases/b", b""));
        assert!(exempt("PUT /api/v1/namespaces/a/configmaps/b", Object::LEADER_RECORD.as_bytes()));
        assert!(!exempt("PUT /api/v1/namespaces/a/configmaps/b", b"{}"));
    }

    proptest::proptest! {
        #![proptest_config(runs(256))]

        #[test]
        fn fuzz_a_request_has_no_name_that_it_does_not_hold(in_path in damage(), in_body in damage()) {
            let path = in_path.text("/apis/apps/v1/namespaces/a/statefulsets?watch=0");
            let body = in_body.bytes(b"k8s\0\x0a\x02v1\x12\x06\x0a\x04\x0a\x02db");
            for path in [&path, "/api/v1/pods"] {
                let Ok(request) = http::Request::post(path).body(()) else { continue };
                let name = Parsed::new(&request.into_parts().0, &body).map(|it| it.call.name).unwrap_or_default();
                assert!(path.contains(&name) || holds(&body, name.as_bytes()));
            }
        }
    }
}
