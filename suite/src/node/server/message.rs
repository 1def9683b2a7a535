//! The requests and responses of the kubelet API.

use std::convert::Infallible;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;

pub type Request = http::Request<Incoming>;

pub type Response = http::Response<UnsyncBoxBody<Bytes, Infallible>>;

pub fn refuse(status: StatusCode, message: &str) -> Response {
    let mut response = Response::new(Full::from(message.to_owned()).boxed_unsync());
    *response.status_mut() = status;
    response
}

pub struct Query(pub Vec<(String, String)>);

impl Query {
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn flag(&self, name: &str) -> bool {
        self.all(name).any(|value| value == "1" || value == "true")
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.all(name).next()?.parse().ok()
    }
}
